// The pages as runs of formats 1 and 2 knew them.

seedsCrypto = true;
