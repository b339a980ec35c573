# Installs what Debian lacks, and fills each application. Their data is under /srv.
set -e

# Gitea comes from conda-forge.
pip install --quiet --no-cache-dir --target /tmp/installer py-rattler
PYTHONPATH=/tmp/installer python3 - <<'PYTHON'
import asyncio
import rattler

async def install():
    system = rattler.VirtualPackage.detect()
    found = await rattler.solve(["conda-forge"], ["gitea 1.25.*"], virtual_packages=system)
    gitea = [record for record in found if record.name.normalized == "gitea"]
    await rattler.install(gitea, "/tmp/conda", cache_dir="/tmp/packages", show_progress=False)

asyncio.run(install())
PYTHON
install /tmp/conda/bin/gitea /usr/local/bin/gitea

pip install --quiet --no-cache-dir --target /opt/shop 'django==5.2.*' 'django-oscar==4.2.*' \
    'django-haystack==3.4.*' 'sorl-thumbnail==13.*' 'waitress==3.*' 'whoosh==2.7.*'
cp -r storefront /opt/shop/

# The sandbox's user runs every server, and owns their data.
useradd --uid 1000 --create-home user
mkdir -p /srv/gitea/custom/conf /srv/wiki /srv/mail /srv/shop
cp etc/gitea.ini /srv/gitea/custom/conf/app.ini
cp etc/dokuwiki.php /etc/dokuwiki/local.php
ln -sf /srv/wiki/acl.auth.php /srv/wiki/users.auth.php /etc/dokuwiki/
ln -sf /home/user/server/roundcube.php /etc/roundcube/config.inc.php
chmod -R a+rX . /opt/shop /etc/dokuwiki
chown -R user: /srv

setpriv --reuid user --regid user --clear-groups env HOME=/home/user USER=user sh -e <<'FILL'
python3 -m load.gitea
python3 -m load.wiki
python3 -m load.mail
export PYTHONPATH=/opt/shop:. DJANGO_SETTINGS_MODULE=storefront.settings
python3 -m django migrate --verbosity 0
python3 -m django collectstatic --link --no-input --verbosity 0
python3 -m django shell --no-imports -c 'from load import shop; shop.add_everything()'
python3 -m django rebuild_index --noinput --verbosity 0
python3 -m django shell --no-imports -c 'from load import shop; shop.make_thumbnails()'
FILL
python3 -m compileall -q /opt/shop/storefront
rm -rf /tmp/* /root/.cache
