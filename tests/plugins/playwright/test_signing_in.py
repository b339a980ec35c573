"""HTTP credentials, a self-signed certificate and a saved login."""

import base64
import json
import ssl
import subprocess

import pytest

from forkenv import DriverError, InputError, load_run
from support import need, write
from support.browser import Visit, Web, browser_env

pytestmark = pytest.mark.slow


def recorded_bytes(env):
    return b"".join(path.read_bytes() for path in env.run_dir.rglob("*") if path.is_file())


def test_credentials_go_to_their_origin_alone_and_stay_out_of_the_record(
    web, tmp_path, monkeypatch
):
    monkeypatch.setenv("STAGING_PASSWORD", "correct horse")
    header = f"Basic {base64.b64encode(b'ada:correct horse').decode()}"

    def guarded():
        if web.last_headers["Authorization"] == header:
            return "welcome"
        return 401, {"WWW-Authenticate": "Basic", "Content-Type": "text/html"}, b"who?"

    web.pages["/"] = guarded
    credentials = {"username": "ada", "password": "${env:STAGING_PASSWORD}"}
    with browser_env(tmp_path, url=web.url, http_credentials=credentials) as env:
        page = Visit(env)
        assert page.text == "welcome"
        page.attempt("goto", url=web.other_origin)
        assert "welcome" not in page.text
    assert b"correct horse" not in recorded_bytes(env)


def test_a_self_signed_certificate_needs_its_option(tmp_path):
    need("openssl")
    pem = tmp_path / "self.pem"
    words = "openssl req -x509 -newkey rsa -nodes -subj /CN=localhost"
    subprocess.run([*words.split(), "-keyout", pem, "-out", tmp_path / "c.pem"], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "c.pem", pem)
    with Web(tls) as web:
        web.pages["/"] = "private"
        url = f"https://{web.host}/"
        env = browser_env(tmp_path, record=False, url=url)
        with env, pytest.raises(DriverError, match="ERR_CERT.*ignore_https_errors"):
            env.reset(0)
        with browser_env(tmp_path, record=False, url=url, ignore_https_errors=True) as env:
            assert Visit(env).text == "private"


def test_a_saved_login_signs_in_resumes_and_stays_out_of_the_record(web, tmp_path):
    cookie = {"name": "session", "value": "cookie-secret", "domain": "127.0.0.1", "path": "/"}
    token = [{"name": "token", "value": "token-secret"}]
    origins = [{"origin": url, "localStorage": token} for url in (web.url, web.other_origin)]
    login = write(tmp_path / "login.json", json.dumps({"cookies": [cookie], "origins": origins}))
    web.pages["/"] = lambda: (
        f"""<p>{"cookie-secret" in web.last_headers["Cookie"]}</p><script>
        document.write(localStorage.token.length); localStorage.theme = "dark"</script>
        <button onclick="localStorage.token += '-renewed'; alert(1)">Renew</button>"""
    )
    with browser_env(tmp_path, url=web.url, saved_login=str(login)) as env:
        page = Visit(env)
        assert page.text == "True\n12 Renew"
        page.click("button")
        page.do("answer_dialog")
        assert page.state["storage"]["local"]["theme"] == "dark"
    assert b"-secret" not in recorded_bytes(env)
    resumed, _ = load_run(env.run_dir).resume()
    with resumed:
        assert resumed.proof.level == "verified"


@pytest.mark.parametrize("content", ["", "[]", "{}", '{"cookies": []}'])
def test_a_file_that_is_no_saved_login_is_refused(tmp_path, content):
    with pytest.raises(InputError, match="is not a storage state that Playwright saved"):
        browser_env(tmp_path, saved_login=str(write(tmp_path / "login.json", content)))
