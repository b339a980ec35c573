# Starts the applications that are named (gitea, wiki, mail, shop) behind one nginx on $PORT.
# Their data is in the image, under /srv. What they write there stays in the sandbox's memory.
set -e
ln -sfn "$PWD" "$HOME/server"
mkdir -p /tmp/run

wait_for() { until [ -S "$1" ]; do sleep 0.1; done; }

start_php() {
    [ -S /tmp/run/php.sock ] || php-fpm8.2 --fpm-config php-fpm.conf
}

for application; do
    case $application in
    gitea)
        USER=user gitea --work-path /srv/gitea web &
        wait_for /tmp/gitea.sock
        ;;
    wiki)
        start_php
        ;;
    mail)
        start_php
        dovecot -c dovecot.conf
        /usr/bin/python3 post_office.py &
        wait_for /tmp/run/auth-relay
        ;;
    shop)
        PYTHONPATH=/opt/shop DJANGO_SETTINGS_MODULE=storefront.settings /usr/bin/python3 -m waitress \
            --unix-socket /tmp/run/shop.sock --threads 1 --call django.core.wsgi:get_wsgi_application &
        wait_for /tmp/run/shop.sock
        ;;
    *)
        echo "there is no application \"$application\": choose from gitea, wiki, mail, shop" >&2
        exit 1
        ;;
    esac
done

echo "$@" >/tmp/run/applications
/usr/bin/python3 -S facts.py >/tmp/run/start.json
sed "s|@PORT@|$PORT|" nginx.conf >/tmp/run/nginx.conf
exec nginx -e stderr -c /tmp/run/nginx.conf
