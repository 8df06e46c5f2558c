"""An HTTP/2 server that answers frame by frame, for a Server."""

import h2.config
import h2.connection
import h2.events


class Peer:
    """One connection. Each request calls `answer(peer, stream, headers)` once its head has come."""

    def __init__(self, socket, answer):
        self.socket = socket
        self.answer = answer
        self.state = h2.connection.H2Connection(
            h2.config.H2Configuration(client_side=False, header_encoding="ascii"))
        self.state.initiate_connection()

    def flush(self):
        self.socket.sendall(self.state.data_to_send())

    def receive(self):
        self.flush()
        if not (data := self.socket.recv(65536)):
            raise EOFError
        for event in self.state.receive_data(data):
            if isinstance(event, h2.events.RequestReceived):
                self.answer(self, event.stream_id, dict(event.headers))
            elif isinstance(event, h2.events.DataReceived):
                self.state.acknowledge_received_data(event.flow_controlled_length, event.stream_id)

    def start(self, stream, headers={}):
        self.state.send_headers(stream, [(":status", "200"), *headers.items()])

    def send(self, stream, data):
        """At most one frame's worth. Other requests are answered while it waits for room."""
        while self.state.local_flow_control_window(stream) < len(data):
            self.receive()
        self.state.send_data(stream, data)
        self.flush()

    def reply(self, stream, body, headers={}):
        self.start(stream, headers)
        self.send(stream, body)
        self.state.end_stream(stream)


def serving(answer):
    def serve(socket):
        peer = Peer(socket, answer)
        while True:
            peer.receive()

    return serve
