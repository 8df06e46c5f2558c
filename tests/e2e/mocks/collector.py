"""An OpenTelemetry collector. Protobuf's own library decodes what it is sent."""

import functools
import gzip
import json
import os
import subprocess
import tempfile
from pathlib import Path

import isolations
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from mocks.servers import Origin

# A checkout of open-telemetry/opentelemetry-proto.
PROTOS = Path(os.environ.get("WEIR_OTLP_PROTOS")
              or isolations.SOURCE.parent / "shared" / "conformance" / "otlp")
PROTOBUF = "application/x-protobuf"
OWN = (Path(__file__).parent, "otlp.proto")
OFFICIAL = (PROTOS, "opentelemetry/proto/collector/logs/v1/logs_service.proto")


@functools.cache
def pool(folder, name):
    with tempfile.NamedTemporaryFile() as out:
        subprocess.run(["protoc", f"-I{folder}", "--include_imports", f"-o{out.name}", name],
                       check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(out.read())
    known = descriptor_pool.DescriptorPool()
    for file in files.file:
        known.Add(file)
    return known


@functools.cache
def message(name, protos=OWN):
    known = pool(*protos)
    descriptor = known.FindMessageTypeByName(f"opentelemetry.proto.collector.logs.v1.{name}")
    if hasattr(message_factory, "GetMessageClass"):
        return message_factory.GetMessageClass(descriptor)
    return message_factory.MessageFactory(known).GetPrototype(descriptor)


def decode(body, kind="application/json", protos=OWN):
    """A request in OTLP's JSON. No field may be unknown."""
    if kind == PROTOBUF:
        request = message("ExportLogsServiceRequest", protos).FromString(body)
        request.DiscardUnknownFields()
        assert request.ByteSize() == len(body)
        return json_format.MessageToDict(request, use_integers_for_enums=True)
    assert kind == "application/json"
    return json.loads(body)


def plain(value):
    ((kind, content),) = value.items()
    if kind == "arrayValue":
        return [plain(item) for item in content["values"]]
    assert type(content) is {"stringValue": str, "intValue": str, "boolValue": bool}[kind]
    return int(content) if kind == "intValue" else content


def attributes(holder):
    found = {pair["key"]: plain(pair["value"]) for pair in holder["attributes"]}
    assert len(found) == len(holder["attributes"])
    return found


def events_in(request):
    """Each as one dictionary, with its resource's attributes, its own, and its fields."""
    (logs,) = request["resourceLogs"]
    (scope,) = logs["scopeLogs"]
    assert scope["scope"]["name"] == "weir" and scope["logRecords"]
    resource = attributes(logs["resource"])
    return [{**resource, **attributes(record), "name": record["eventName"],
             "body": plain(record["body"]), "time": int(record["timeUnixNano"]),
             "severity": (record["severityNumber"], record["severityText"])}
            for record in scope["logRecords"]]


class Collector(Origin):
    """Keeps `events`. The handlers in `script` take one request each, and then `otherwise` all."""

    def __init__(self, tls=None, listener=None):
        self.events = []
        self.script = []
        self.otherwise = self.take
        super().__init__(tls, listener)
        self.on("", lambda request: (self.script.pop(0) if self.script
                                     else self.otherwise)(request))
        self.url = f"{'https' if tls else 'http'}://{self.address}"

    def read(self, request):
        assert request.method == "POST"
        is_packed = request.headers["Content-Encoding"] == "gzip"
        body = gzip.decompress(request.body) if is_packed else request.body
        return events_in(decode(body, request.headers["Content-Type"]))

    def keep(self, request):
        self.events += self.read(request)

    def take(self, request, answer={}):
        """`answer` is an ExportLogsServiceResponse in JSON."""
        self.keep(request)
        if request.headers["Content-Type"] != PROTOBUF:
            return request.reply(answer)
        response = json_format.ParseDict(answer, message("ExportLogsServiceResponse")())
        request.reply(response.SerializeToString(), headers={"Content-Type": PROTOBUF})
