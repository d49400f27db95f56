import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from lungreg import LungregError
from lungreg.model import download, registry

ROOT = Path(__file__).resolve().parents[2]
NAME = "4dct-source"
CONTENT = (ROOT / "weights" / f"{NAME}.safetensors").read_bytes()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        fault = self.path.split("/")[1]
        body = {"wrong": CONTENT[::-1], "page": b"<html>Sign in</html>"}.get(fault, CONTENT)
        self.send_response(404 if fault == "missing" else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:1000])
        time.sleep(0.6 if fault == "stall" else 0.05)
        if fault not in ("cut", "stall", "missing"):
            self.wfile.write(body[1000:])

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LUNGREG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return tmp_path / "cache"


def files_in(cache):
    return [path for path in cache.rglob("*") if path.is_file()]


def test_two_downloads_at_once_then_offline(server, cache, monkeypatch):
    monkeypatch.setenv(registry.URL_VARIABLE, f"{server}/good")
    with ThreadPoolExecutor(2) as pool:
        paths = set(pool.map(registry.locate, [NAME] * 2))
    assert files_in(cache) == list(paths)
    monkeypatch.setenv(registry.URL_VARIABLE, f"{server}/missing")
    assert registry.locate(NAME).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("cut", "cut off"), ("wrong", "SHA-256"), ("page", "web page"), ("missing", "404"), ("stall", "stalled")],
)
def test_a_bad_download_leaves_nothing(server, cache, monkeypatch, fault, cause):
    monkeypatch.setattr(download, "STALL_SECONDS", 0.3 if fault == "stall" else 10)
    monkeypatch.setenv(registry.URL_VARIABLE, f"{server}/{fault}")
    with pytest.raises(LungregError, match=cause):
        registry.locate(NAME)
    assert files_in(cache) == []


def test_a_url_needs_its_checksum_and_a_spoilt_copy_is_fetched_again(server):
    with pytest.raises(LungregError, match="sha256="):
        registry.locate(f"{server}/good/m")
    url = f"{server}/good/m#sha256={registry.registry()[NAME].sha256}"
    registry.locate(url).write_bytes(b"spoilt")
    assert registry.locate(url).read_bytes() == CONTENT


def test_an_unwritable_cache_says_what_to_set(server, cache, monkeypatch):
    cache.touch()
    monkeypatch.setenv(registry.URL_VARIABLE, f"{server}/good")
    with pytest.raises(LungregError, match="LUNGREG_CACHE"):
        registry.locate(NAME)


def test_names_resolve_against_a_checkout_or_else_say_what_to_set(monkeypatch):
    monkeypatch.setattr(registry, "installed_from", dict)
    with pytest.raises(LungregError, match=registry.URL_VARIABLE):
        registry.locate(NAME)
    monkeypatch.setattr(registry, "installed_from", lambda: {"url": ROOT.as_uri(), "dir_info": {}})
    assert registry.locate(NAME).read_bytes() == CONTENT


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_names_resolve_against_a_git_commit(tmp_path, monkeypatch):
    def git(*arguments):
        command = ["git", "-C", tmp_path / "repo", "-c", "user.name=test", "-c", "user.email=test", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    shutil.copytree(ROOT / "weights", tmp_path / "repo" / "weights")
    git("init"), git("add", "."), git("commit", "-m", "Add weights")
    origin = {"url": (tmp_path / "repo").as_uri(), "vcs_info": {"vcs": "git", "commit_id": git("rev-parse", "HEAD")}}
    git("rm", "-r", "weights"), git("commit", "-m", "Remove them")
    monkeypatch.setattr(registry, "installed_from", lambda: origin)
    assert registry.locate(NAME).read_bytes() == CONTENT
