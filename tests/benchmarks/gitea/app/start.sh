set -e
export GITEA_WORK_DIR="$DATA.work"
rm -rf "$GITEA_WORK_DIR"
mkdir -p "$GITEA_WORK_DIR/custom/conf"
sed "s|@PORT@|$PORT|; s|@DATA@|$DATA|" app.ini >"$GITEA_WORK_DIR/custom/conf/app.ini"
gitea migrate
gitea admin user create --username dev --password practice-only --email dev@example.test \
    --must-change-password=false
exec gitea web
