"""A name server that gives every name the same addresses."""

import select
import socket
import struct
import threading


class Resolver:
    """Answers on a bound UDP socket with `addresses`, and keeps the `names` that it is asked."""

    def __init__(self, bound):
        self.socket = bound
        self.addresses = ["127.0.0.1"]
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
        wants_ipv4 = query[at + 1:at + 3] == b"\0\1"
        records = [struct.pack("!3HIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(address)
                   for address in self.addresses if wants_ipv4]
        head = query[:2] + struct.pack("!5H", 0x8180, 1, len(records), 0, 0)
        return head + query[12:at + 5] + b"".join(records)

    def close(self):
        self.closer.close()
