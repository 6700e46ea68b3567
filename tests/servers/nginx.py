"""A real nginx in front of a server, with the settings that people start from."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest

from . import eventually, free_port, is_listening

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
with_nginx = pytest.mark.skipif(not NGINX, reason="needs nginx")

SETTINGS = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
  access_log off;
  client_body_temp_path body;
  proxy_temp_path proxy;
  fastcgi_temp_path fastcgi;
  uwsgi_temp_path uwsgi;
  scgi_temp_path scgi;
  gzip on;
  gzip_min_length 1;
  gzip_types application/json;
  server {{
    listen 127.0.0.1:{port};
    location / {{ proxy_pass {upstream}/; }}
  }}
}}
"""


@contextmanager
def behind_nginx(upstream, folder):
    """Give the address at which nginx serves the server at `upstream`."""
    port = free_port()
    (folder / "nginx.conf").write_text(SETTINGS.format(port=port, upstream=upstream))
    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
