"""One broker for every login and for ACLs, with the identity provider that it trusts."""

import base64
import json
import subprocess
import time

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from harness.java import QUICK_START
from harness.kafka import Broker
from harness.waiting import wait_until
from support.certificates import self_signed
from support.http_server import Answer, HttpServer

PASSWORD = "hunter2"
SECURITY = "org.apache.kafka.common.security"
LISTENER = "listener.name.sasl_ssl"
JSON = {"Content-Type": "application/json"}


def base64url(data):
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class IdentityProvider(HttpServer):
    """Gives any client that knows PASSWORD a token, whose audience is the scope asked for."""

    def __init__(self, key):
        self.key = key
        super().__init__(self._answer)

    def _openssl(self, *arguments, given=None):
        command = ["openssl", *arguments]
        return subprocess.run(command, input=given, check=True, capture_output=True).stdout

    def _answer(self, request):
        if request.path == "/keys":
            modulus = self._openssl("rsa", "-in", self.key, "-noout", "-modulus").split(b"=")[1]
            key = {"kty": "RSA", "kid": "1", "e": "AQAB"}
            key["n"] = base64url(bytes.fromhex(modulus.decode()))
            return Answer(200, json.dumps({"keys": [key]}).encode(), JSON)
        client, secret = base64.b64decode(request.headers["Authorization"][6:]).decode().split(":")
        if secret != PASSWORD:
            return Answer(401, b'{"error": "invalid_client"}', JSON)
        now, scope = int(time.time()), request.body.decode().split("scope=")[1]
        claims = {"iss": self.url, "sub": client, "aud": scope, "iat": now, "exp": now + 3600}
        signed = base64url({"alg": "RS256", "kid": "1"}) + "." + base64url(claims)
        signature = self._openssl("dgst", "-sha256", "-sign", self.key, given=signed.encode())
        token = f"{signed}.{base64url(signature)}"
        return Answer(200, json.dumps({"access_token": token}).encode(), JSON)


class SecureBroker(Broker):
    """At secure_address, a principal may do only what it is granted. Tests use the other one."""

    def __init__(self, directory):
        self.certificate, key = self_signed(directory)
        both = directory / "both.pem"
        both.write_text(key.read_text() + self.certificate.read_text())
        self.provider = IdentityProvider(key)
        keys = f"{self.provider.url}/keys"
        modules = {
            "plain": f'plain.PlainLoginModule required user_plain="{PASSWORD}"',
            "scram-sha-256": "scram.ScramLoginModule required",
            "scram-sha-512": "scram.ScramLoginModule required",
            "oauthbearer": "oauthbearer.OAuthBearerLoginModule required",
        }
        settings = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": both,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "sasl.enabled.mechanisms": ",".join(modules).upper(),
            "sasl.oauthbearer.jwks.endpoint.url": keys,
            "sasl.oauthbearer.expected.audience": "kafka",
            "sasl.oauthbearer.expected.issuer": self.provider.url,
            f"{LISTENER}.oauthbearer.sasl.server.callback.handler.class": (
                f"{SECURITY}.oauthbearer.OAuthBearerValidatorCallbackHandler"
            ),
            # So that these clients soon meet a password that has been changed.
            f"{LISTENER}.scram-sha-512.connections.max.reauth.ms": 2000,
        }
        for mechanism, module in modules.items():
            settings[f"{LISTENER}.{mechanism}.sasl.jaas.config"] = f"{SECURITY}.{module};"
        allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys}"
        super().__init__(settings, secure=True, java_options=[*QUICK_START, allowed])

    def __exit__(self, *_):
        super().__exit__()
        self.provider.kill()

    def set_password(self, user, mechanism, password=PASSWORD):
        how = ScramCredentialInfo(ScramMechanism[mechanism.replace("-", "_")], 4096)
        change = UserScramCredentialUpsertion(user, how, password.encode())
        self.admin.alter_user_scram_credentials([change])[user].result(60)

    def login(self, user, mechanism):
        """The sink's properties for a user, who is made if the mechanism needs that."""
        properties = {
            "security.protocol": "sasl_ssl",
            "ssl.ca.location": str(self.certificate),
            "sasl.mechanism": mechanism,
        }
        if mechanism == "OAUTHBEARER":
            return properties | {
                "sasl.oauthbearer.method": "oidc",
                "sasl.oauthbearer.token.endpoint.url": f"{self.provider.url}/token",
                "sasl.oauthbearer.client.id": user,
                "sasl.oauthbearer.client.secret": PASSWORD,
                "sasl.oauthbearer.scope": "kafka",
            }
        if mechanism.startswith("SCRAM"):
            self.set_password(user, mechanism)
            described = self.admin.describe_user_scram_credentials
            wait_until(lambda: not described([user])[user].exception(60))
        return properties | {"sasl.username": user, "sasl.password": PASSWORD}

    def grant(self, user, operation, kind, name, pattern="literal"):
        """Returns what revoke() takes. Operations and kinds are spelled as in the docs."""
        operation = operation.replace("Configs", "_configs")
        acl = (kind.replace(" ", "_"), name, pattern, f"User:{user}", "*", operation, "allow")
        [made] = self.admin.create_acls([AclBinding(*acl)]).values()
        made.result(60)
        wait_until(lambda: self.admin.describe_acls(AclBindingFilter(*acl)).result(60))
        return AclBindingFilter(*acl)

    def revoke(self, acl):
        self.admin.delete_acls([acl])[acl].result(60)
        wait_until(lambda: not self.admin.describe_acls(acl).result(60))
