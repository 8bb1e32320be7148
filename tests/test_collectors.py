"""oppush to Pyroscope and to an OpenTelemetry collector, against mocks that keep those servers' rules."""
import ast
import collections
import gzip
import os
import re
import shutil
import time
from pathlib import Path

import pytest

from relay import relay
from support import ROOT, build, measured, needs, needs_x86, refused, run, sanitized
from test_hardware import machine  # noqa: F401

protobuf = pytest.importorskip("google.protobuf", reason="needs the package python3-protobuf")
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory  # noqa: E402

pytestmark = pytest.mark.usefixtures("work")
PUBLISHED = Path(os.environ.get("OPSCOPE_OTLP", ROOT / "build/otlp"))
needs_otlp = pytest.mark.skipif(not PUBLISHED.exists(), reason="needs opentelemetry-proto, which scripts/test fetches")


def message_class(files, name):
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.AddSerializedFile(file)
    return message_factory.MessageFactory(pool).GetPrototype(pool.FindMessageTypeByName(name))


def ago(seconds):
    return int(time.time() - seconds) // 10 * 10


def push(session, url, protocol, *flags, **options):
    return session.tool(sanitized("oppush"), f"--to={url}", f"--protocol={protocol}", "--state-dir=state", *flags,
                        **options)


class Pyroscope:
    """The checks and default limits of its /ingest, which answers 422 to whatever it refuses."""

    def __init__(self):
        run("protoc", f"-I{ROOT}/libformat/export", "-opprof.set", "pprof.proto")
        file, = descriptor_pb2.FileDescriptorSet.FromString(Path("pprof.set").read_bytes()).file
        self.parse = message_class([file.SerializeToString()], "pprof.Profile").FromString
        self.posts, self.profiles, self.failures = [], [], []

    def problem(self, request, body, profile):
        now, names = time.time(), [profile.string_table[kind.type] for kind in profile.sample_type]
        labels = re.fullmatch(r"opscope\{(.*)\}", request.query["name"])[1].split(",")
        if not now - 3600 < profile.time_nanos / 1e9 < now + 600:
            start, end = (time.strftime("%F %T +0000 UTC", time.gmtime(now + offset)) for offset in (-3600, 600))
            return f"profile is outside of ingestion window (the ingestion window starts at {start} and ends at {end})"
        if len(labels) > 30 or not all(re.fullmatch(r"[a-zA-Z_][\w.]*=[^={}]+", label) for label in labels):
            return "invalid labels"
        if len(body) > 4 << 20 or len(profile.sample) > 16000:
            return "the profile is too large"
        if any("-" in name for name in names) or any(len(one.value) != len(names) for one in profile.sample):
            return "malformed sample types"
        return None if all(item.id for item in [*profile.location, *profile.function]) else "an ID is 0"

    def __call__(self, request):
        self.posts.append(request)
        if self.failures and len(self.posts) == self.failures[0][0]:
            return self.failures.pop(0)[1:]
        body = gzip.decompress(request.body)
        profile = self.parse(body)
        if problem := self.problem(request, body, profile):
            return 422, f"invalid_argument: {problem}".encode()
        assert profile.time_nanos not in [known.time_nanos for known in self.profiles]
        self.profiles.append(profile)
        return 200, b""

    def totals(self):
        sums = collections.Counter()
        for profile in self.profiles:
            for i, kind in enumerate(profile.sample_type):
                name = f"{profile.string_table[kind.type]}:{profile.string_table[kind.unit]}"
                sums[name] += sum(sample.value[i] for sample in profile.sample)
        return sums


@pytest.fixture
def pyroscope(work):
    if not shutil.which("protoc"):
        pytest.skip("needs the package protobuf-compiler")
    server = Pyroscope()
    with relay(server) as server.url:
        yield server


@needs("go")
def test_pyroscope_gets_each_window_as_pprof(session, pyroscope):
    session.replay(start := ago(100), 30, cpus=1)
    pyroscope.failures = [(2, 503, b"busy"), (4, 422, b"resource_exhausted: push rate limit exceeded")]
    for _ in range(2):
        push(session, pyroscope.url, "pyroscope", "--label=role=a,b}")
    assert [(post.path[:7], int(post.query["from"]) - start, int(post.query["until"]) - start)
            for post in pyroscope.posts] == [("/ingest", 0, 10), *[("/ingest", 10, 20)] * 2, *[("/ingest", 20, 30)] * 2]
    assert {(post.query["name"], post.query["format"]) for post in pyroscope.posts} == {
        ("opscope{host=busy,role=a%2Cb%7D}", "pprof")}
    Path("last.pb.gz").write_bytes(pyroscope.posts[-1].body)
    assert "samples/count cpu/nanoseconds" in run("go", "tool", "pprof", "-raw", "last.pb.gz").out
    assert pyroscope.totals()["samples:count"] == session.total()


def test_what_is_too_old_for_pyroscope_holds_nothing_up(session, pyroscope):
    for seconds in (90000, 7200, 100):
        session.replay(ago(seconds), 50, cpus=1)
    done = push(session, pyroscope.url, "pyroscope")
    assert "outside of ingestion window" in done.err and "could not be delivered" in done.out
    assert len(pyroscope.posts) == 6 and pyroscope.totals()["samples:count"] == 49 * 50
    status = push(session, pyroscope.url, "pyroscope", "--status").out
    assert re.search(r"Behind by: 0 windows.*\n.*sent: 1\d windows", status)


def test_a_server_that_refuses_all_is_an_error_and_a_wrong_login_loses_nothing(session, pyroscope):
    session.replay(ago(100), 20, cpus=1)
    pyroscope.failures = [(1, 401, b"who?")]
    refused(push(session, pyroscope.url, "pyroscope", status=1), "login")
    done = push(session, pyroscope.url, "pyroscope", *(f"--label=k{i}=v" for i in range(31)), status=1)
    refused(done, "2 windows", "invalid labels")


def test_a_large_window_goes_in_parts_with_its_resources(session, pyroscope):
    session.replay(ago(100), 10, cpus=128, workers=2, resources=True)
    pyroscope.failures = [(2, 429, b"later")]
    push(session, pyroscope.url, "pyroscope")
    totals = pyroscope.totals()
    assert len(pyroscope.profiles) > 2 and totals["samples:count"] == session.total()
    assert set(totals) == {"samples:count", "cpu:nanoseconds", "memory:bytes", "io:bytes", "sync:nanoseconds",
                           "wait:nanoseconds"}
    for name in ("io:bytes", "wait:nanoseconds"):
        assert totals[name] == sum(int(row["weight"]) for row in session.rows(f"event:{name.split(':')[0]}"))


@needs_x86
def test_cycles_are_sent_as_cpu_time(machine, session, pyroscope, work):  # noqa: F811
    program = build(work / "simple", "simple.c")
    used = measured(program, "1").cpu_seconds
    session.operf("-e", "cycles:1000000", program, "1", env=machine.env)
    assert session.json()["events"][0]["unit"] == "cycles"
    push(session, pyroscope.url, "pyroscope")
    assert pyroscope.totals()["cpu:nanoseconds"] == pytest.approx(used * 1e9, rel=0.15)


@pytest.fixture(scope="module")
def otlp_classes():
    """The request and the response, from the descriptors of the published .proto files."""
    top = next(PUBLISHED.rglob("opentelemetry/proto"))
    files = [ast.literal_eval(re.search(r"AddSerializedFile\((b'.*')\)", (top / f"{name}_pb2.py").read_text())[1])
             for name in ("common/v1/common", "resource/v1/resource", "profiles/v1development/profiles",
                          "collector/profiles/v1development/profiles_service")]
    return [message_class(files, f"opentelemetry.proto.collector.profiles.v1development.ExportProfilesService{name}")
            for name in ("Request", "Response")]


def read_otlp(request, classes):
    """Checks the rules of the format. Returns the resource's attributes, and each type's stacks with their values."""
    assert (request.path, request.headers["Content-Type"]) == ("/v1development/profiles", "application/x-protobuf")
    message = classes[0].FromString(gzip.decompress(request.body))
    whole = message.SerializeToString()
    message.DiscardUnknownFields()
    assert message.SerializeToString() == whole
    book = message.dictionary
    for field, table in book.ListFields():
        entries = [entry if isinstance(entry, str) else entry.SerializeToString() for entry in table]
        assert not entries[0] and len(set(entries)) == len(entries), field.name
    assert len(book.ListFields()) == 7
    group, = message.resource_profiles
    stacks = collections.defaultdict(collections.Counter)
    for profile in group.scope_profiles[0].profiles:
        assert len(profile.profile_id) == 16 and profile.period > 0 and profile.duration_nano == 10 ** 10
        kind = profile.sample_type
        name = f"{book.string_table[kind.type_strindex]}:{book.string_table[kind.unit_strindex]}"
        for sample in profile.samples:
            attributes = {book.string_table[book.attribute_table[i].key_strindex]: book.attribute_table[i].value
                          for i in sample.attribute_indices}
            places = [book.location_table[i] for i in book.stack_table[sample.stack_index].location_indices]
            assert all(book.string_table[book.mapping_table[one.mapping_index].filename_strindex] for one in places)
            functions = [book.string_table[book.function_table[one.lines[-1].function_index].name_strindex]
                         for one in reversed(places)]
            stacks[name][attributes["process.executable.name"].string_value, *functions] += sum(sample.values)
    return {pair.key: pair.value.string_value for pair in group.resource.attributes}, stacks


@needs_otlp
def test_otlp_has_the_stacks_of_the_local_report(session, otlp_classes):
    session.replay(ago(100), 20, cpus=1, workers=2, resources=True)
    posts = []
    with relay(lambda request: posts.append(request) or (200, b"")) as url:
        push(session, url, "otlp", "--label=role=wéb")
    (resource, first), (_, second) = (read_otlp(post, otlp_classes) for post in posts)
    assert resource == {"service.name": "opscope", "host.name": "busy", "role": "wéb"}
    period = session.json()["events"][0]["count"]
    assert first["cpu:nanoseconds"] + second["cpu:nanoseconds"] == {
        stack: samples * period for stack, samples in session.stacks().items()}
    assert first["io:bytes"] + second["io:bytes"] == session.stacks("event:io")


@needs_otlp
def test_otlp_retries_only_what_the_protocol_allows(session, otlp_classes):
    session.replay(ago(100), 40, cpus=1)
    partial = otlp_classes[1](partial_success={"rejected_profiles": 1, "error_message": "no room"})
    replies = [(404, b"404 page not found"), (400, b"\x08\x03\x12\x08bad data"), (503, b""), (200, b""),
               (200, partial.SerializeToString()), (200, b"\n\x00")]
    with relay(lambda request: replies.pop(0)) as url:
        refused(push(session, url, "otlp", status=1), "4318")
        done = push(session, url, "otlp")
    assert "bad data" in done.err and "no room" in done.err and "Sent 2 windows; 2 more" in done.out and not replies
