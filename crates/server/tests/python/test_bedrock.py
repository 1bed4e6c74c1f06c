"""The binary's requests to Bedrock, checked by botocore, with credentials from AWS's chain."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs

from support import BINARY

try:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials
    from botocore.session import Session
    from botocore.validate import validate_parameters
except ImportError:
    if os.environ.get("CI") == "true":
        raise
    print("*** SKIPPED Bedrock's signatures: botocore is not installed ***", file=sys.stderr)
    raise unittest.SkipTest("botocore is not installed") from None

ID, SECRET, TOKEN = "AKIDhush", "hush/secret+key", "hush/session+token=="
TEMPORARY = {"AccessKeyId": ID, "SecretAccessKey": SECRET, "Expiration": "2999-01-01T00:00:00Z"}
CLAUDE = "us.anthropic.claude-sonnet-5-5"
CALL = {"toolUse": {"toolUseId": "a", "name": "glob", "input": {"pattern": "*"}}}
THOUGHT = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2ln"}}}
ASSUMED = f"""<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
<AccessKeyId>{ID}</AccessKeyId><SecretAccessKey>{SECRET}</SecretAccessKey>
<SessionToken>{TOKEN}</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>
</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"""


class Aws(BaseHTTPRequestHandler):
    """Bedrock, which calls one tool and then answers; STS; and a container's credentials."""

    def do_GET(self):
        self.server.issued.append(self.path)
        self.answer(json.dumps({**TEMPORARY, "Token": TOKEN}))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if "/model/" not in self.path:
            self.server.issued.append(parse_qs(body.decode())["WebIdentityToken"][0])
            return self.answer(ASSUMED)
        self.server.requests.append((self.path, self.headers, body))
        content = [{"text": "Done."}] if b"toolResult" in body else [THOUGHT, CALL]
        self.answer(json.dumps({"output": {"message": {"content": content}}, "stopReason": "end"}))

    def answer(self, text):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class Bedrock(unittest.TestCase):
    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.aws = self.enterContext(ThreadingHTTPServer(("127.0.0.1", 0), Aws))
        self.aws.requests, self.aws.issued = [], []
        threading.Thread(target=self.aws.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(self.aws.shutdown)
        self.url = f"http://127.0.0.1:{self.aws.server_port}"

    def write(self, name, text):
        path = self.home / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return str(path)

    def run_binary(self, model=CLAUDE, path="", **variables):
        self.aws.requests.clear()
        fenced = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": self.url}
        ran = subprocess.run(
            [
                BINARY,
                "run",
                "Où?",
                "--json",
                "-m",
                f"bedrock:{model}",
                "--base-url",
                self.url + path,
            ],
            env={"HOME": str(self.home), "PATH": os.defpath, **fenced, **variables},
            cwd=self.home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
        self.assertNotIn("hush", ran.stdout + ran.stderr)
        return ran

    def assert_signed(self, ran, region, token):
        self.assertEqual((ran.returncode, len(self.aws.requests)), (0, 2), ran)
        for path, headers, body in self.aws.requests:
            names = ["content-type", "x-amz-date", *(["x-amz-security-token"] if token else [])]
            signed = {name: headers[name] for name in names}
            request = AWSRequest("POST", self.url + path, signed, body)
            request.context["timestamp"] = headers["x-amz-date"]
            auth = SigV4Auth(Credentials(ID, SECRET, token), "bedrock", region)
            text = auth.string_to_sign(request, auth.canonical_request(request))
            auth._inject_signature_to_request(request, auth.signature(text, request))
            self.assertEqual(headers["authorization"], request.headers["authorization"])
            self.assertEqual(headers["x-amz-security-token"], token)

    def test_signatures_agree_with_botocore(self):
        key = {"AWS_ACCESS_KEY_ID": ID, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_REGION": "eu-west-3"}
        for model, path, token in [
            (CLAUDE, "", None),
            ("amazon.nova-lite-v1:0", "/a b/gateway?z=1&a=b%2Fc", TOKEN),
            ("arn:aws:bedrock:eu-west-3:123456789012:application-inference-profile/a1", "/", TOKEN),
        ]:
            with self.subTest(model):
                ran = self.run_binary(model, path, **key, AWS_SESSION_TOKEN=token or "")
                self.assert_signed(ran, "eu-west-3", token)

    def test_a_profile_gives_the_key_and_the_region_and_bodies_fit_the_service_description(self):
        self.write(".aws/config", "[profile work]\nregion = ap-south-1\n")
        key = f"aws_access_key_id = {ID}\naws_secret_access_key = {SECRET}\n"
        self.write(".aws/credentials", f"[work]\n{key}")
        self.assert_signed(self.run_binary(AWS_PROFILE="work"), "ap-south-1", None)
        operation = Session().get_service_model("bedrock-runtime").operation_model("ConverseStream")
        for _, _, body in self.aws.requests:
            validate_parameters({"modelId": CLAUDE, **json.loads(body)}, operation.input_shape)

    def test_a_credential_process(self):
        file = self.write("key", json.dumps({"Version": 1, **TEMPORARY, "SessionToken": TOKEN}))
        self.write(".aws/config", f"[default]\ncredential_process = cat {file}\n")
        self.assert_signed(self.run_binary(AWS_REGION="us-east-1"), "us-east-1", TOKEN)

    def test_a_containers_credentials_are_fetched_once(self):
        source = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{self.url}/role"}
        self.assert_signed(self.run_binary(AWS_REGION="us-east-1", **source), "us-east-1", TOKEN)
        self.assertEqual(self.aws.issued, ["/role"])

    def test_a_web_identity_is_exchanged_once(self):
        ran = self.run_binary(
            AWS_REGION="us-east-1",
            AWS_ROLE_ARN="arn:aws:iam::123456789012:role/agent",
            AWS_WEB_IDENTITY_TOKEN_FILE=self.write("identity", "hush-identity"),
        )
        self.assert_signed(ran, "us-east-1", TOKEN)
        self.assertEqual(self.aws.issued, ["hush-identity"])

    def test_with_no_credentials_nothing_is_sent(self):
        ran = self.run_binary(AWS_REGION="us-east-1")
        self.assertIn("AWS_PROFILE", ran.stdout)
        self.assertEqual((ran.returncode, self.aws.requests), (1, []))
