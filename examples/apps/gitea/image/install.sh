# Debian has no Gitea, so it comes from conda-forge, as /usr/local/bin/gitea.
set -e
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
rm -rf /tmp/* /root/.cache
gitea --version
