import json

import pytest

from token_budget.runtime.secret_files import is_secret_path, secret_read_by

SECRET = """
.env .ENV .env.local .env~ .env-prod .env_old prod.env prod.env.bak .env.swp #.env# .envrc .dev.vars .npmrc.orig
terraform.tfstate.backup terraform.tfstate.1700000000.backup prod.auto.tfvars.json id_rsa.bak id_ed25519_work
secrets.prod.yaml app-secrets.json client_secret_1.apps.json service-account.json my-firebase-adminsdk-x1.json
.cargo/credentials.toml .aws/config .aws/credentials.old /a/.ssh/work .kube/config.bak tls.key.2026-01-02 C:\\app\\.env
application_default_credentials.json .config/gh/hosts.yml /run/secrets/db /proc/1/environ
token.json .Renviron env.bak /etc/shadow secrets/db_password.txt .cache/huggingface/token ssh_host_rsa_key
.flaskenv local.settings.json rclone.conf .pg_service.conf .authinfo _netrc .pypirc .pgpass .htpasswd .my.cnf .s3cfg
.boto .dockercfg .vault-token kubeconfig wp-config.php a.p8 a.p12 a.pfx a.ppk a.jks a.keystore a.kdbx a.keytab a.tfrc
.gnupg/a .azure/accessTokens.json .config/gcloud/a .docker/config.json .codex/auth.json .m2/settings.xml a.creds.json
"""
PLAIN = """
.env.example .env.local.sample example.env.template secrets.example.yaml secrets.py credentials.ts id_rsa.pub keys.json
src/env.py environment.yml .env.d.ts docs/secrets.md secretary.json config.json hosts.yml notes.txt.bak app.log.1
src/secrets/index.ts tokenizer.json
"""


@pytest.mark.parametrize("path", [*SECRET.split(), ".env copy 2", "credentials (1).json", "server copy.pem"])
def test_copies_and_kin_of_secret_files_are_secret(path):
    assert is_secret_path(path)


@pytest.mark.parametrize("path", [*PLAIN.split(), "", "." * 100_000], ids=lambda path: path[:30])
def test_templates_and_code_are_not_secret(path):
    assert not is_secret_path(path)


@pytest.mark.parametrize(
    ("arguments", "secret"),
    [
        ({"file_path": "/my app/.env"}, "/my app/.env"),
        ({"files": [{"path": "a.py"}, {"path": "id_rsa"}]}, "id_rsa"),
        ({"pattern": "KEY", "glob": ".env*"}, ".env*"),
        ({"command": "cd api && grep KEY .env.local | head"}, ".env.local"),
        ({"command": ["bash", "-lc", "cat ~/.aws/credentials"]}, "~/.aws/credentials"),
        ({"cmd": "git show HEAD:config/master.key"}, "config/master.key"),
        ({"code": "print(open('.env').read())"}, ".env"),
        ({"command": "source .env; printenv"}, ".env"),
        ({"command": "ls .env* | xargs cat"}, ".env*"),
        ({"command": "source .env && pytest"}, None),
        ({"command": "docker compose --env-file .env up; ls .env"}, None),
        ({"command": "grep -rn 'process.env' src; jq .key a.json; grep credentials app.log"}, None),
        ({"file_path": ".gitignore", "content": ".env"}, None),
        ({"command": "cd ~/.aws && cat credentials"}, "credentials"),
        ({"command": "cp .env.example .env && npm test"}, None),
        ({"patchText": "*** Begin Patch\n*** Add File: .env\n+A=1\n*** End Patch"}, ".env"),
        ({"input": "*** Begin Patch\n*** Update File: app.py\n+load('.env')\n*** End Patch"}, None),
        ({"command": 7}, None),
    ],
)
def test_a_call_that_may_print_a_secret_file_is_recognised(arguments, secret):
    assert secret_read_by(arguments) == secret_read_by(json.dumps(arguments)) == secret
