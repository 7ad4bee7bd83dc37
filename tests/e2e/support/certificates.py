import subprocess
from collections import namedtuple

Certificate = namedtuple("Certificate", ["cert", "key"])


def self_signed(directory, prefix="", host=None):
    """For 127.0.0.1 and that host, as a server or as a client."""
    made = Certificate(directory / f"{prefix}cert.pem", directory / f"{prefix}key.pem")
    request = (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    )
    request += f",DNS:{host}" if host else ""
    command = ["openssl", *request.split(), "-keyout", made.key, "-out", made.cert]
    subprocess.run(command, check=True, capture_output=True)
    return made


def issued_to(user, authority):
    """For a client of a server that takes no self-signed one."""
    directory = authority.cert.parent
    made = Certificate(directory / f"{user}-cert.pem", directory / f"{user}-key.pem")
    request = f"req -newkey rsa:2048 -nodes -subj /CN={user} -addext basicConstraints=CA:FALSE"
    signer = ["-CA", authority.cert, "-CAkey", authority.key]
    command = ["openssl", *request.split(), *signer, "-keyout", made.key, "-out", made.cert]
    subprocess.run(command, check=True, capture_output=True)
    return made
