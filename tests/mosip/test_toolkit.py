"""The cases of MOSIP's compliance toolkit, with its own records and schemas."""

import json
import zipfile

import jsonschema
from cryptography.hazmat.primitives import serialization

from . import shares
from .activemq import identify, outcome, request


def renaming(key):
    return lambda fields: {name + "XXX" * (name == key): value for name, value in fields.items()}


def setting(**values):
    return lambda fields: fields | values


def replacing_in_url(old, new):
    return lambda fields: fields | {"referenceURL": fields["referenceURL"].replace(old, new, 1)}


UNKNOWN_KEY, BAD_ID = setting(newUnknownValue="x"), setting(id="abis.invalid.id")
BAD_TIME = setting(requesttime="Fri, 29 Mar 2024 07:01:24 GMT")
BAD_INSERTS = {
    3002: (UNKNOWN_KEY, 4),
    3003: (renaming("referenceId"), 5),
    3005: (replacing_in_url("datashare", "datashare1"), 7),
    3006: (replacing_in_url("/", ":"), 7),
    3007: (renaming("referenceURL"), 8),
    3008: (renaming("requesttime"), 9),
    3010: (setting(), 11),
    3011: (renaming("version"), 13),
    3012: (BAD_ID, 14),
    3013: (BAD_TIME, 15),
    3014: (setting(), 16),
    3016: (setting(), 11),
}
BAD_IDENTIFIES = [BAD_INSERTS[case] for case in (3002, 3003, 3008, 3011, 3012, 3013)]
SCHEMAS = {
    "delete": "delete_response",
    "ping": "ping_response",
    "pendingJobs": "pending_jobs_response",
    "referenceCount": "reference_count_response",
}


def test_the_published_cases(toolkit, site):
    key, archive = shares.partner_key(), zipfile.Path(toolkit / "MOSIP_DEFAULT_ABIS_IRIS.zip")
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (site.folder / "key.pem").write_bytes(key.private_bytes(*form, serialization.NoEncryption()))
    site.server.guarded = True
    client = {"CLIENT_ID": shares.CLIENT_ID, "CLIENT_SECRET": shares.SECRET}
    site.start("--partner-key", site.folder / "key.pem", **client)

    def inserts(case, key=key):
        files = sorted((archive / "ABIS" / f"ABIS{case}").iterdir(), key=str)
        records = (shares.sealed(file.read_bytes(), key) for file in files)
        return [site.insert(f"{case}_{at}", record) for at, record in enumerate(records, 1)]

    def check(reply, operation):
        failed = "Error" * (reply["returnValue"] == "2")
        name = SCHEMAS.get(operation, f"{operation.title()}{failed}ResponseSchema")
        schema = json.loads((toolkit / "schemas" / f"{name}.json").read_text())
        jsonschema.Draft201909Validator(schema).validate(reply)
        return outcome(reply)

    def ask(operation, *requests):
        return [check(reply, operation) for reply in site.client.ask(*requests)]

    def duplicates(case, probe, listed=True):
        stored = inserts(case)
        assert set(ask("insert", *stored)) == {"done"}
        among = [each["referenceId"] for each in stored if listed]
        return len(ask("identify", identify(f"{case}_{probe}", *among))[0])

    assert duplicates(3026, 2, listed=False) == 1  # first, as it needs an empty gallery
    assert [duplicates(3018, 1), duplicates(3027, 2), duplicates(3029, 2)] == [1, 4, 0]
    assert set(ask("insert", *inserts(3000), *inserts(3001), *inserts(3028))) == {"done"}
    assert ask("identify", identify("3028_1", "3028_2", "3028_3")) == [12]
    assert ask("insert", *(each | {"referenceId": "3009"} for each in inserts(3009))) == [
        "done",
        10,
    ]

    for case, (spoil, reason) in BAD_INSERTS.items():
        assert ask("insert", spoil(*inserts(case))) == [reason], case
    for spoil, reason in BAD_IDENTIFIES:
        assert ask("identify", spoil(identify("nobody"))) == [reason]
    for operation, fields in ("insert", *inserts(3004)), ("identify", identify("nobody")):
        site.client.send(renaming("requestId")(fields))
        assert check(json.loads(site.client.frame().body), operation) == 6
    expired = site.insert("3015", shares.error("DAT-SER-006"))
    assert ask("insert", expired, *inserts(3017, shares.partner_key("other"))) == [17, 11]

    assert (ask("insert", *inserts(3030)), len(site.server.tokens)) == (["done"] * 2, 1)
    site.server.token = "another"
    assert (ask("insert", *inserts(3031)), len(site.server.tokens)) == (["done"] * 2, 2)

    deletes = (request("delete", referenceId="3009") for _ in range(2))
    assert ask("delete", *deletes) == ["done", 12]
    for operation, expected in ("ping", "done"), ("pendingJobs", "0"), ("referenceCount", "22"):
        assert ask(operation, request(operation), request(operation, version="0")) == [expected, 13]
