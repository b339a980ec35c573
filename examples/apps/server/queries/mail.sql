SELECT 'contact ' || contact_id, trim(firstname || ' ' || surname) AS name, email, vcard AS card
FROM contacts WHERE NOT del;

SELECT 'contact-group ' || contactgroup_id, name FROM contactgroups WHERE NOT del;

SELECT 'identity ' || identity_id, name, email, organization, "reply-to", bcc,
    coalesce(signature, '') AS signature
FROM identities WHERE NOT del
