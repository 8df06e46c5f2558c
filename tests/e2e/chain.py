"""A history's hashes and seals, worked out from the manual alone, with OpenSSL's arithmetic."""

import base64
import hashlib
import json
import struct
from collections import namedtuple

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

SEAL, SESSION_START, SESSION_END, FAILED = -8, 3, 4, 8
Record = namedtuple("Record", "seq kind clock time session link name body note hash")


def read(database):
    return [Record(*row) for row in database.execute("SELECT * FROM record ORDER BY seq")]


def write(database, records):
    database.execute("BEGIN")
    database.execute("DELETE FROM record")
    database.executemany("INSERT INTO record VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", records)
    database.execute("COMMIT")


def hash_of(record, previous):
    encoded = previous + struct.pack("<6q", *record[:6])
    for text in map(str.encode, record[6:9]):
        encoded += struct.pack("<q", len(text)) + text + b"\0"
    return hashlib.sha256(encoded).digest()


def identity(database):
    return database.execute("SELECT hex FROM identity").fetchone()[0]


def statement(name, seal, covered, previous):
    numbers = " ".join(map(str, (seal.seq, seal.clock, seal.time, seal.session, seal.link)))
    return f"weir seal {name} {numbers} {covered.hex()} {previous}".encode()


def in_base64(data):
    return base64.b64encode(data).decode()


def seal_body(**parts):
    return json.dumps(parts, separators=(",", ":"), sort_keys=True)


class Signer:
    def __init__(self, pem=None):
        self.key = (serialization.load_pem_private_key(pem, None) if pem
                    else ed25519.Ed25519PrivateKey.generate())
        self.seed = self.key.private_bytes(serialization.Encoding.Raw,
                                           serialization.PrivateFormat.Raw,
                                           serialization.NoEncryption())
        public, form = self.key.public_key(), serialization.PublicFormat.SubjectPublicKeyInfo
        self.pem = public.public_bytes(serialization.Encoding.PEM, form).decode()
        der = public.public_bytes(serialization.Encoding.DER, form)
        self.id = hashlib.sha256(der).hexdigest()[:16]


def rechained(records, mends_links=False, signer=None, name=None):
    """The records, numbered and hashed afresh. A forger may also mend each seal's reference to the
    one before, or sign them all again for the history of that identity."""
    result, previous, latest = [], bytes(32), None
    for seq, record in enumerate(records, 1):
        if record.seq != seq:
            record = record._replace(seq=seq)
        if record.kind == SEAL and (mends_links or signer):
            parts = json.loads(record.body)
            parts["previous"] = in_base64(latest.hash if latest else b"")
            record = record._replace(link=latest.seq if latest else 0)
            if signer:
                signed = statement(name, record, previous, parts["previous"])
                parts["signature"] = in_base64(signer.key.sign(signed))
                record = record._replace(name=signer.id)
            record = record._replace(body=seal_body(**parts))
        previous = hash_of(record, previous)
        result.append(Record(*record[:9], previous))
        if record.kind == SEAL:
            latest = result[-1]
    return result
