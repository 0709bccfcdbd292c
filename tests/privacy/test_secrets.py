"""What is hidden, and what is left alone. Every secret here is made up at run time."""

import ast
import json
import random
import shlex
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import ortdiff
from ortdiff.commands.command_line import command_line
from ortdiff.commands.known_secrets import secrets_of
from ortdiff.compare.transitions import find_edges
from ortdiff.reports.formats import FORMATS
from ortdiff.results.advice import Explanation, Site
from ortdiff.results.file import save_result
from ortdiff.results.redaction import scrubbed, without_secret_arguments
from ortdiff.results.redaction.files import may_be_shared
from ortdiff.results.redaction.folders import portable, without_folders
from ortdiff.results.redaction.secrets import Secrets
from ortdiff.results.result import Result, Scenario
from ortdiff.results.sharing import fit_to_save
from ortdiff.targets.request import make_request
from ortdiff.targets.subject import listings_of
from programs import write
from synthetic import cell, result_of

# In each, @@ stands for the secret.
IN_A_COMMAND = [
    "--api-key @@", "--token=@@", "--hf_token @@", "--clientSecret @@", "--password '@@'", "--key @@",
    "API_KEY=@@", "GITHUB_PAT=@@", "DB_PASS=@@", "PGPASSWORD=@@", "AWS_SECRET_ACCESS_KEY=@@", "STRIPE_KEY=@@",
    "SECRET_KEY_BASE=@@", "-Dspring.datasource.password=@@", "--env=AUTH_TOKEN=@@", "-e MY_TOKEN=@@",
    "-H 'Authorization: Bearer @@'", "-H 'authorization:token @@'", "-H 'X-Api-Key: @@'",
    "'--header=PRIVATE-TOKEN: @@'", "-H 'Ocp-Apim-Subscription-Key: @@'", "-H 'Cookie: a=b; sid=@@'",
    "'https://h.example/m.onnx?sv=2024&sig=@@&sp=r'", "'https://h.example/?key=@@'",
    "'https://h.example/o?X-Amz-Signature=@@'", "https://ann:@@@h.example/x", "https://@@@h.example/r.git",
    "--db postgres://app:@@@db:5432/x", "redis://:@@@cache", "-u ann:@@", "--user=ann:@@", "-uann:@@",
    "sshpass -p @@", "mysql -p@@", "-d 'user=ann&password=@@'", """-d '{"api_key": "@@", "n": 1}'""",
    "'Server=db;Uid=ann;Pwd=@@;'", "'AccountName=a;AccountKey=@@'", "sh -c 'TOKEN=@@ ./load --n 3'",
    """sh -c 'load --secret "@@"'""", "aws configure set aws_secret_access_key @@",
]  # fmt: skip
IN_PYTHON = [
    'API_KEY = "@@"', "password: str = '@@'", 'login(token="@@")', 'f(use_auth_token=b"@@")',
    'h = {"Authorization": "Bearer @@"}', 'h["x-api-key"] = "@@"', 'os.environ["HF_TOKEN"] = "@@"',
    'os.environ.setdefault("DB_PASS", "@@")', 'k = os.getenv("SECRET_KEY") or "@@"',
    'get(url, auth=("ann", "@@"))', 'HTTPBasicAuth("ann", "@@")', 'run(["app", "--token", "@@"])',
    'p.add_argument("--api-key", type=str, default="@@")', 'u = f"https://h.example/{n}?access_token=@@"',
    "# the password is @@", 'self.client_secret = (\n    "@@"\n)', 'SECRET = """@@"""',
    'config = "{\\"password\\": \\"@@\\"}"', 'y = """\ndb:\n  password: @@\n"""', 'c.set_password("@@")',
    'os.system("curl -u ann:@@ h.example")', 'assert token == "@@"',
    'password, n = "@@", "ten"', 'API_KEYS = [\n    "@@",  # é\n    "@@",\n]', 'SECRET_KEY = ("@@"\n  "@@")',
    'f("é", passwords=("@@", "@@"))', 'h = {"api_keys": ["@@"]}', 'self.secret = "@@" + "@@"',
]  # fmt: skip
IN_OTHER_FILES = [
    ("cpp", '#define API_TOKEN "@@"'), ("c", 'static const char secret[] = "@@";'),
    ("java", 'c.setRequestProperty("X-Auth-Token", "@@");'), ("javascript", "const o = { apiKey: `@@` };"),
    ("json", '{"db": {"password":"@@"}}'), ("go", 'apiKey := "@@"'), (None, "<password>@@</password>"),
    (None, "[default]\naws_secret_access_key = @@"), (None, "export HF_TOKEN=@@"), (None, "token: @@\r\n"),
    (None, "//registry.example/:_authToken=@@"), ("python", "%env API_KEY=@@"),
    ("python", "!huggingface-cli login --token @@"), ("python", "%%bash\nexport TOKEN=@@\n"),
]  # fmt: skip
VARIABLES = {
    "GITHUB_PAT": "@@", "DB_PASS": "@@", "HF_TOKEN": "@@", "npm_config__authToken": "@@", "MYSQL_PWD": "@@",
    "DATABASE_URL": "postgres://app:@@@db/x", "SERVICE_CREDENTIALS": "ann:@@", "EXTRA_HEADER": "Bearer @@",
}  # fmt: skip
HARMLESS = [
    "--max-tokens 128", "--max_new_tokens=64", "tokenizer=bert-base-uncased", "--tokenizer bert",
    "--key-dim 64", "--input input_token_ids", "input_token_ids=1,2,3", "--pad-token '[PAD]'",
    "--eos_token '</s>'",
    "--eos-token-id 50256", "--token 101", "--route /v1/infer", "--route /v2/models/resnet/infer",
    "/dev/null", "/usr/lib/x86_64-linux-gnu/libjemalloc.so.2", "/tmp/out.log", r"--count 'done (\d+)/\d+'",
    r"--count 'token=(\d+)'", "TOKENIZER_PATH=models/tokenizer", "--key past_key_values.0.key",
    "--signature serving_default", "--pass fuse_bn_into_conv", "--passes 3", "--no-auth model.onnx",
    "--auth none", "--password-file pw.txt", "--credentials creds.json", "--author ann", "-u localhost:8000",
    "--user 1000:1000", "python -u app.py", "-p 8080", "http://127.0.0.1:{port}/a/b?n=1&keys=2",
    "git+ssh://git@h.example/r.git@v1", "'http://h.example:80/?to=a@b.example'",
    "--cache-key 3f9a8b7c6d5e4f30",
    "-H 'Content-Type: application/json'", "-H 'Authorization: Bearer $TOKEN'", "--api-key '${API_KEY}'",
    "--node /model/layers.0/attn/MatMul", "--sha256 " + "0123456789abcdef" * 4, "--keep-alive 5",
    "a/b/c.onnx", "../models/m.onnx", "--with scikit-learn",
    "--with tiktoken==0.7.0", "-I{ort_include}", "'s/a/b/'",
    "--num-key-value-heads 8", "--session-config a=1", "--use-token --verbose", "--bypass on",
]  # fmt: skip
HARMLESS_CODE = '''
"""Args:
    token: the token to look up.
    password: The password of the user.
"""
tok = Tokenizer.from_pretrained("bert", token=args.token, pad_token="[PAD]", eos_token="<|end|>")
api_key=os.environ["API_KEY"]
password = getpass("Password: ") or input("token: ")
print("token=" + token + " and", f"Bearer {token}", f"https://{user}:{password}@host/", "secret=%s" % secret)
connect(password=pw, key=k2, secret=None)
second_pass, keys = "beam_search_v2", ["input_ids"]
rows.sort(key=lambda row: row["key"])
for key in ("token", "mask", "input_token_ids"): feed[key] = past_key_values["past_key_values.0.key"]
LABEL_KEY, token, next_token = "pixel_values", "hello", "world"
parser.add_argument("--token", "-t", help="the access token", default=None)
options.add_session_config_entry("session.intra_op.allow_spinning", "0")
@app.route("/data/upload")
def upload(token: str = "", auth: bool = False): return open("/proc/self/status"), a /b/c/ d
'''


def random_text(rng, length=24, alphabet=string.ascii_letters + string.digits):
    return "".join(rng.choices(alphabet, k=length))


def made_up(seed):
    rng = random.Random(seed)
    alphabet = rng.choice([string.ascii_letters + string.digits, "0123456789abcdef"])
    return random_text(rng, rng.randint(16, 40), alphabet)


SECRET = made_up(0)


@pytest.mark.parametrize("template", IN_A_COMMAND)
def test_a_secret_is_hidden_in_a_command_and_where_that_is_quoted(template):
    line = "app " + template.replace("@@", SECRET, 1)
    words = shlex.split(line)
    for shown in (shlex.join(without_secret_arguments(words)), scrubbed(line)):
        assert SECRET[:8] not in shown
        assert SECRET[-8:] not in shown
        assert "***" in shown
        assert scrubbed(shown) == shown


@pytest.mark.parametrize("secret", ["made_up_words", "madeup", "made,up=1"])
@pytest.mark.parametrize("word", ["--token=@@", "MY_TOKEN=@@", "--password=@@", "https://h.example/?sig=@@"])
def test_a_secret_need_not_look_generated(word, secret):
    assert without_secret_arguments([word.replace("@@", secret)]) == [word.replace("@@", "***")]


def test_only_the_secret_is_hidden():
    line = (
        "app --api-key 'a b;c' -H 'Authorization: Bearer x' -u ann:pw 'https://h/m?sv=1&sig=x%2B&sp=r' -n 3"
    )
    shown = "app --api-key *** -H 'Authorization: Bearer ***' -u ann:*** 'https://h/m?sv=1&sig=***&sp=r' -n 3"
    assert without_secret_arguments(shlex.split(line)) == shlex.split(shown)


@pytest.mark.parametrize(
    ("language", "template"), [*(("python", each) for each in IN_PYTHON), *IN_OTHER_FILES]
)
def test_code_loses_its_secret_and_nothing_else(language, template):
    assert Secrets().hidden_in_file(template.replace("@@", SECRET), language) == template.replace("@@", "***")


def test_harmless_code_is_unchanged():
    ast.parse(HARMLESS_CODE)
    assert without_folders(Secrets().hidden_in_file(HARMLESS_CODE, "python")) == HARMLESS_CODE
    manifest = json.dumps(
        {"cookie": "0.5.0", "jsonwebtoken": "^9.0.0", "password": 20786, "unk_token": "<unk>"}
    )
    assert Secrets().hidden_in_file(manifest, "json") == manifest


def test_tokens_are_known_by_their_shapes():
    rng = random.Random(1)
    tokens = [
        prefix + random_text(rng, 36) for prefix in ("hf_", "ghp_", "github_pat_", "sk-proj-", "glpat-")
    ]
    tokens += ["AKIA" + random_text(rng, 16, "ABCDEFGH234567"), "AIza" + random_text(rng, 35)]
    tokens += [".".join(["eyJ" + random_text(rng), "eyJ" + random_text(rng), random_text(rng)])]
    assert [scrubbed(f"cannot use {token}!") for token in tokens] == ["cannot use ***!"] * len(tokens)
    assert scrubbed("hf_hub_download, sk-learn-is-a-library-for-python").count("*") == 0


def test_a_private_key_is_hidden_however_it_is_written_or_cut():
    rng = random.Random(2)
    body = [random_text(rng, length, string.ascii_letters + "0189+/") for length in (64, 64, 12)]
    lines = [f"-----{edge} RSA PRIVATE KEY-----" for edge in ("BEGIN", "END")]
    lines[1:1] = body
    joined = "k = (\n" + "".join(f'    "{line}\\n"\n' for line in lines) + ")\n"
    for text, language in (
        ("\n".join(lines), None),
        (json.dumps("\n".join(lines)), "json"),
        (joined, "python"),
    ):
        shown = Secrets().hidden_in_file(text, language)
        assert not any(line[1:9] in shown for line in body)
        assert shown.count("\n") == text.count("\n")
    ast.parse(shown)
    assert body[1] not in scrubbed("\n".join(lines[2:])) + scrubbed("\n".join(lines[:3]))


def test_a_harmless_variable_may_be_printed(monkeypatch):
    variables = {"TOKENIZER_PATH": "models/bert", "MAX_TOKENS": "1000000", "GIT_AUTHOR_NAME": "Example"}
    variables |= {"SSH_AUTH_SOCK": "/run/agent.sock", "PWD": "/x8f7a9s8d7f", "DB_PASSWORD": "password"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    printed = "\n".join(variables.values())
    assert scrubbed(printed) == printed


def test_a_known_value_is_found_in_its_escaped_forms(monkeypatch):
    monkeypatch.setenv("DB_PASS", 'p@ss "w\\örd')
    assert scrubbed('a p%40ss%20%22w%5C%C3%B6rd b p@ss \\"w\\\\\\u00f6rd c') == "a *** b *** c"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('File "/home/ann/My Work/a.py", line 3', 'File ".../a.py", line 3'),
        (r"no C:\Users\ann\acme\m.onnx or \\nas\acme\m.onnx", "no .../m.onnx or .../m.onnx"),
        (r'open("C:\\Users\\ann\\m.onnx")', 'open(".../m.onnx")'),
        ("cd /Users/ann; ls /mnt/acme/models", "cd ~; ls .../models"),
        ("-I/home/ann/inc lib:/acme/x/b.so:/usr/lib/c.so", "-I.../inc lib:.../b.so:/usr/lib/c.so"),
        ("/usr/bin/env and /home/ann/x, file:///home/ann/y", "/usr/bin/env and .../x, .../y"),
        ("/onnxruntime_src/core/a.cc:12 at https://h.example/home/ann/a.py", None),
    ],
)
def test_private_folders_are_cut(text, shown):
    assert without_folders(text) == (shown or text)


def test_a_command_keeps_working_where_it_was_typed(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir("here")
    words = [
        f"{tmp_path}/here/a.py",
        f"--in={tmp_path}/here/m/b.onnx",
        f"{tmp_path}/there/c.onnx",
        "/data/a/b",
    ]
    assert list(map(portable, words)) == ["a.py", "--in=./m/b.onnx", ".../c.onnx", "/data/a/b"]


def test_only_the_kinds_of_file_that_a_repro_needs_may_be_shared(tmp_path):
    private = """.env .env.local prod.env id_rsa tls.pem credentials.json app.json config.yaml a.yml a.ini
        a.toml app.properties app.conf settings.xml hf_token.txt db.txt users.csv .npmrc a.sqlite a.log a.pkl
        Dockerfile secrets.sh env.sh key.bin a.ipynb unheard.of"""
    needed = """a.py secrets.py auth.js a.cc a.h A.java run.sh m.onnx m.onnx.data m.ort tokens.npy cat.JPG
        labels.txt tokenizer.json special_tokens_map.json package.json pom.xml pyproject.toml"""
    for name in (private + " " + needed).split():
        (tmp_path / name).touch()
    (tmp_path / "serve").write_text("#!/bin/sh\n")
    (tmp_path / "vocab.txt").symlink_to(".env")
    assert {path.name for path in tmp_path.iterdir() if may_be_shared(path)} == {*needed.split(), "serve"}
    (tmp_path / "pyproject.toml").write_text("[tool.app]\nlogin = 'x'")
    assert not may_be_shared(tmp_path / "pyproject.toml")
    assert may_be_shared(tmp_path / "db.txt", is_stdin=True)
    assert not any(may_be_shared(tmp_path / name, is_stdin=True) for name in ("hf_token.txt", "a.ini"))


@pytest.mark.parametrize("name", [".env", ".env.local", ".envrc", "../.env.test", "deploy/eu/prod.env"])
def test_every_value_of_every_env_file_is_hidden(tmp_path, monkeypatch, name):
    lines = ["A=plainword", "export B='two words'", 'C="one line\nother line"', "D=db.internal # ours"]
    lines += ["DB_PASS=x1y2", "E F=not parsed", "TAG=latest", "ORT=1.22.0", "DEBUG=true", "PORT=8000"]
    write(
        {
            "app/a.py": "import onnxruntime\nonnxruntime.InferenceSession('m').run()",
            f"app/{name}": "\n".join(lines),
        }
    )
    monkeypatch.chdir("app")
    secrets = secrets_of(make_request("a.py", "1.0", None, ortdiff.Options()))
    printed = "plainword, two words, other line, db.internal, x1y2, not parsed"
    assert secrets.hidden(printed) == ", ".join(["***"] * 6)
    assert secrets.hidden("latest 1.22.0 true 8000") == "latest 1.22.0 true 8000"
    assert secrets.hidden_in_file("feed['plainword']", "python") == "feed['plainword']"


def test_settings_that_differ_only_in_a_secret_stay_two_columns():
    cells = [cell("1.0", "clean", settings={"provider.api_key": made_up(seed)}) for seed in (1, 2)]
    cells = [
        replace(each, id=f"case/1.0/cpu/provider.api_key={each.settings['provider.api_key']}")
        for each in cells
    ]
    saved = fit_to_save(Result(cells=tuple(cells)), Secrets())
    assert len({each.id for each in saved.cells}) == len({each.column for each in saved.cells}) == 2
    assert made_up(1) not in repr(saved)


def test_a_file_of_an_earlier_release_is_reported_without_its_secrets(cli, tmp_path):
    stored = result_of(cell("1.0", "clean"), command=("ortdiff", "run", "--", "app", "--api-key", SECRET))
    assert "app --api-key '***'" in ortdiff.render(stored, "markdown")
    assert "<p>Fill in your own where *** stands for a secret.</p>" in ortdiff.render(stored, "html")
    save_result(stored, tmp_path / "old.json")
    cli("report", tmp_path / "old.json", "--json", tmp_path / "new.json")
    assert ortdiff.load_result(tmp_path / "new.json").command[-1] == "***"


_harmless_words = st.lists(st.sampled_from(HARMLESS), max_size=6).map(
    lambda parts: shlex.split(" ".join(parts))
)


@settings(max_examples=100)
@given(words=_harmless_words, load=_harmless_words)
def test_a_command_without_a_secret_comes_back_unchanged(words, load):
    options = ortdiff.Options(load=shlex.join(["load", *load]), count=r"done (\d+)/\d+")
    typed = ("ortdiff", "run", "--count", options.count, "--load", options.load, "--", "app", *words)
    result = Result(cells=(cell("1.0", "clean"),), command=command_line("run", ["app", *words], {}, options))
    saved = fit_to_save(result, Secrets())
    assert saved.command == typed
    report = ortdiff.render(result_of(*saved.cells, command=saved.command), "markdown")
    assert shlex.join(typed) in report
    assert "Fill in" not in report


@pytest.mark.parametrize("part", HARMLESS)
def test_each_look_alike_is_left_alone(part):
    words = shlex.split(part)
    assert list(map(portable, without_secret_arguments(words))) == words
    assert without_folders(scrubbed(part)) == part


@settings(max_examples=30)
@given(
    seed=st.integers(0, 2**32),
    in_commands=st.lists(st.sampled_from(IN_A_COMMAND), min_size=3, max_size=3),
    in_script=st.sampled_from(IN_PYTHON),
    variable=st.sampled_from(sorted(VARIABLES)),
    around=_harmless_words,
)
def test_no_planted_secret_reaches_any_format(tmp_path, seed, in_commands, in_script, variable, around):
    planted = [made_up(seed + number) for number in range(6)]
    own, load, prepare = (each.replace("@@", one, 1) for each, one in zip(in_commands, planted, strict=False))
    (tmp_path / "app.py").write_text(script := in_script.replace("@@", planted[3]))
    (tmp_path / ".env").write_text(f"SERVICE_TOKEN={planted[4]}\n")
    words = ["python", "app.py", *around, *shlex.split(own)]
    options = ortdiff.Options(load=f"load {load}", prepare=[f"fetch {prepare}"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(variable, VARIABLES[variable].replace("@@", planted[5], 1))
        request = make_request(words, "1.0", None, options)
        secrets, command = secrets_of(request), command_line("run", words, {}, options)
    # The program prints each with nothing around it that would give it away.
    printed = f"Command {words!r} failed on {' and '.join(planted)}"
    listings = tuple(listings_of(request.targets[0], secrets))
    cells = (cell("1.0.0", 3600), cell("1.5.0", "clean"))
    site = Site(library="a.so", function="f", python="app.py:1", code=script, bytes_per_iteration=3600)
    explained = Explanation(cell=cells[0].id, sites=(site,), evidence=(printed,), next_step=printed)
    result = Result(
        cells=(*cells, cell("1.6.0", "error", reason=printed, traceback=printed)),
        transitions=tuple(edge.as_transition() for edge in find_edges(cells)),
        explanations=(explained,),
        sites=(site,),
        command=command,
        notes=(printed,),
        scenarios=(Scenario(name="case", sha256="", listings=listings),),
    )
    save_result(fit_to_save(result, secrets), tmp_path / "r.json")
    stored = ortdiff.load_result(tmp_path / "r.json")
    shown = {name: ortdiff.render(stored, name) for name in FORMATS} | {
        "json": (tmp_path / "r.json").read_text()
    }
    assert [(name, secret) for name, text in shown.items() for secret in planted if secret in text] == []
    assert all("failed on ***" in shown[name] for name in ("json", "html", "junit", "csv", "markdown"))
    assert in_script.replace("@@", "***") in shown["markdown"]
    assert all(text in shown["markdown"] for text in ("Next: Command", "ortdiff bisect", "Fill in your own"))
