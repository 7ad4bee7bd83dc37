import subprocess
from collections import namedtuple

Certificate = namedtuple("Certificate", ["cert", "key"])


def self_signed(directory):
    """For 127.0.0.1."""
    made = Certificate(directory / "cert.pem", directory / "key.pem")
    request = (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    )
    command = ["openssl", *request.split(), "-keyout", made.key, "-out", made.cert]
    subprocess.run(command, check=True, capture_output=True)
    return made
