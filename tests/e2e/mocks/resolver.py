"""A name server for tests that have a network namespace of their own."""

import ipaddress
import select
import socket
import struct
import threading

RECORD_KINDS = {4: 1, 6: 28}


class Resolver:
    """Answers on a bound UDP socket from `addresses`, by name, or else with `default`. Keeps the
    `names` that it is asked."""

    def __init__(self, bound):
        self.socket = bound
        self.addresses = {}
        self.default = ["127.0.0.1"]
        self.names = []
        self.faults = []
        self.closing, self.closer = socket.socketpair()
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        with self.socket, self.closing:
            while self.closing not in select.select([self.socket, self.closing], [], [])[0]:
                query, client = self.socket.recvfrom(512)
                self.socket.sendto(self.answer(query), client)

    def answer(self, query):
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1:at + 1 + size].decode())
            at += 1 + size
        self.names.append(".".join(labels))
        kind = int.from_bytes(query[at + 1:at + 3], "big")
        addresses = map(ipaddress.ip_address, self.addresses.get(self.names[-1], self.default))
        records = [struct.pack("!3HIH", 0xC00C, kind, 1, 0, len(address.packed)) + address.packed
                   for address in addresses if RECORD_KINDS[address.version] == kind]
        head = query[:2] + struct.pack("!5H", 0x8180, 1, len(records), 0, 0)
        return head + query[12:at + 5] + b"".join(records)

    def close(self):
        self.closer.close()
