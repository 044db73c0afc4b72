"""MySQL's protocol: connections, logging in, and commands. `statements` says what SQL means."""

import asyncio
import hashlib
import itertools
import secrets
import socket
import ssl
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from reticent_service.packets import (
    UTF8,
    Packet,
    binary_row,
    column_packet,
    decoded,
    error_packet,
    framed,
    length_of,
    literal_of,
    malformed,
    text_row,
)
from reticent_service.refusals import Refusal, unknown_token
from reticent_service.schema import Table, mistake, quoted
from reticent_service.service import MOST_BYTES, Caller, Service, log
from reticent_service.statements import IDLE_SECONDS, VERSION, Session, bound, split_at_parameters

MOST_CONNECTIONS, MOST_OF_ONE, MOST_PREPARED = 256, 64, 256
LOGIN_SECONDS = 10.0
_SEND_SECONDS, _CHUNK = 60, 2**16

_PLUGIN = b"mysql_native_password"
_WITH_DATABASE, _PROTOCOL_41, _TLS, _SECURE, _PLUGINS = 1 << 3, 1 << 9, 1 << 11, 1 << 15, 1 << 19
# The first three bits and the last are long passwords, found rows, long flags and transactions.
_CAPABILITIES = _WITH_DATABASE | _PROTOCOL_41 | _SECURE | _PLUGINS | 0b111 | 1 << 13
_AUTOCOMMIT, _HAS_CURSOR, _LAST_ROW, _NO_BACKSLASH_ESCAPES = 1 << 1, 1 << 6, 1 << 7, 1 << 9

_QUIT, _USE, _QUERY, _FIELDS, _PING, _CHANGE_USER, _FETCH = 1, 2, 3, 4, 14, 17, 28
_PREPARE, _EXECUTE, _LONG_DATA, _CLOSE, _RESET_STATEMENT, _RESET = 22, 23, 24, 25, 26, 31


class Port:
    def __init__(self, service: Service, tls: ssl.SSLContext | None) -> None:
        self.service, self.tls, self.is_stopping = service, tls, False
        self.connections: dict[_Connection, asyncio.Task[None]] = {}
        self.turn = asyncio.Lock()

    async def serve(self, listener: socket.socket, should_stop: Callable[[], bool]) -> None:
        """When it stops, each statement under way still gets its answer."""
        listener.setblocking(False)
        accepting = asyncio.create_task(self._accept(listener))
        while not should_stop():
            await asyncio.sleep(0.1)
        accepting.cancel()
        await asyncio.wait([accepting])
        listener.close()
        self.is_stopping = True
        for connection, task in self.connections.items():
            if not connection.is_busy:
                task.cancel()
        await asyncio.gather(*self.connections.values(), return_exceptions=True)

    async def _accept(self, listener: socket.socket) -> None:
        for number in itertools.count(1):
            try:
                peer, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:
                await asyncio.sleep(0.1)
                continue
            if len(self.connections) < MOST_CONNECTIONS:
                connection = _Connection(self, peer, number % 2**32)
                self.connections[connection] = asyncio.create_task(connection.run())
            else:
                with peer, suppress(OSError):
                    peer.send(framed([error_packet(_too_many("The service", MOST_CONNECTIONS))], 0))
            await asyncio.sleep(0)


@dataclass
class _Prepared:
    parts: list[str]
    size: int
    types: bytes = b""
    """Of its parameters. A client sends them only when they change."""
    long_data: dict[int, bytearray] = field(default_factory=dict)
    long_size: int = 0


class _Connection:
    def __init__(self, port: Port, peer: socket.socket, number: int) -> None:
        self._port, self._service, self._peer, self._number = port, port.service, peer, number
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._loop, self._start = asyncio.get_running_loop(), time.monotonic()
        self._sequence, self.digest, self._who = 0, "", "-"
        self._session = Session(self._service, port.turn, number)
        self._nonce = secrets.token_urlsafe(15).encode()
        self._prepared: dict[int, _Prepared] = {}
        self._cursor: tuple[bytes, Iterator[bytes]] | None = None
        self._numbers, self.is_busy = itertools.count(1), False

    async def run(self) -> None:
        try:
            with suppress(OSError, EOFError):
                try:
                    async with asyncio.timeout(LOGIN_SECONDS):
                        await self._send(await self._greet())
                    while not self._port.is_stopping and await self._serve_one():
                        await asyncio.sleep(0)
                except Refusal as refusal:
                    await self._send(self._refuse(refusal))
        finally:
            self.is_busy = True
            await self._close()
            del self._port.connections[self]

    async def _close(self) -> None:
        if self._streams is None:
            self._peer.close()
            return
        writer = self._streams[1]
        writer.close()
        try:
            await asyncio.wait_for(writer.wait_closed(), _SEND_SECONDS)
        except OSError:
            writer.transport.abort()

    async def _receive(self, size: int) -> bytes:
        """Until TLS may have begun, nothing is read ahead."""
        if self._streams:
            return await self._streams[0].readexactly(size)
        data = bytearray()
        while len(data) < size:
            if not (more := await self._loop.sock_recv(self._peer, size - len(data))):
                raise EOFError
            data += more
        return bytes(data)

    async def _read(self) -> "Packet":
        """One that is too large is read past, so that its sender can hear why."""
        header = await self._receive(4)
        size, self._sequence = int.from_bytes(header[:3], "little"), header[3] + 1
        if size > MOST_BYTES:
            for done in range(0, size, _CHUNK):
                await self._receive(min(_CHUNK, size - done))
            raise _too_large()
        packet = Packet(await self._receive(size))
        self._start = time.monotonic()
        return packet

    async def _send(self, packets: list[bytes]) -> None:
        data = framed(packets, self._sequence)
        await self._service.evenly(self._start)
        if self._streams is None:
            await self._loop.sock_sendall(self._peer, data)
            return
        for at in range(0, len(data), _CHUNK):
            self._streams[1].write(data[at : at + _CHUNK])
            async with asyncio.timeout(_SEND_SECONDS):
                await self._streams[1].drain()

    async def _greet(self) -> list[bytes]:
        nonce, tls = self._nonce, self._port.tls
        high, low = divmod(_CAPABILITIES | _TLS * bool(tls), 2**16)
        fields = self._number, nonce[:8], low, UTF8, self._status, high, 21, nonce[8:]
        greeting = struct.pack("<I8sxHBHHB10x12sx", *fields)
        self._peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        await self._send([b"\x0a%b\0%b%b\0" % (VERSION.encode(), greeting, _PLUGIN)])
        packet = await self._read()
        if bool(packet.number(4) & _TLS) != bool(tls):
            words = "This port needs TLS.\nTurn it on in the client, as with --ssl-ca."
            raise mistake(words, 3159) if tls else malformed()
        await self._open_streams(tls)
        packet = await self._read() if tls else packet
        packet.seek(0)
        able = packet.number(4)
        if not (able & _PROTOCOL_41 and able & _SECURE):
            raise malformed()
        packet.take(28)
        name, proof = packet.ended(), packet.take(packet.number(1))
        database = packet.ended() if able & _WITH_DATABASE else ""
        if able & _PLUGINS and packet.ended() not in (_PLUGIN.decode(), ""):
            proof = await self._challenge()
        return await self._log_in(name, proof, database)

    async def _open_streams(self, tls: ssl.SSLContext | None) -> None:
        reader = asyncio.StreamReader()
        transport, protocol = await self._loop.connect_accepted_socket(
            lambda: asyncio.StreamReaderProtocol(reader),
            self._peer,
            ssl=tls,
            ssl_shutdown_timeout=3 if tls else None,
        )
        self._streams = reader, asyncio.StreamWriter(transport, protocol, reader, self._loop)

    async def _challenge(self) -> bytes:
        """A connection has one nonce, since libmariadb uses the first when it changes user."""
        await self._send([b"\xfe%b\0%b\0" % (_PLUGIN, self._nonce)])
        return (await self._read()).read()

    async def _log_in(self, name: str, proof: bytes, database: str) -> list[bytes]:
        failure = unknown_token()
        for roster in self._service.rosters.values():
            try:
                digest = (await self._service.reading(roster.standing)).digest_of(name)
            except Refusal as refusal:
                failure = refusal
                continue
            if digest and _proves(proof, self._nonce, bytes.fromhex(digest)):
                break
        else:
            raise failure
        caller = await self._service.caller(digest)
        self._who = f"{caller.name} on {caller.dataset}"
        if sum(each.digest == digest for each in self._port.connections) >= MOST_OF_ONE:
            raise _too_many("An analyst", MOST_OF_ONE)
        self.digest = digest
        self._reset()
        self._session.use(caller, database or caller.dataset)
        log.info("200 sql login %s", self._who)
        return self._ok()

    def _reset(self) -> None:
        self._session, self._prepared = Session(self._service, self._port.turn, self._number), {}
        self._cursor = None

    async def _serve_one(self) -> bool:
        """Whether to go on. A `Refusal` that this raises ends the connection."""
        self.is_busy = False
        async with asyncio.timeout(IDLE_SECONDS):
            packet = await self._read()
        command = packet.number(1)
        if command == _CHANGE_USER:
            self.digest, self._who = "", "-"
            name, _, database = packet.ended(), packet.take(packet.number(1)), packet.ended()
            async with asyncio.timeout(LOGIN_SECONDS):
                await self._send(await self._log_in(name, await self._challenge(), database))
        elif command == _CLOSE:
            self._prepared.pop(packet.number(4), None)
        elif command == _LONG_DATA:
            self._add_long_data(packet)
        elif command != _QUIT:
            self.is_busy = True
            try:
                reply = await self._reply(await self._service.caller(self.digest), command, packet)
                log.info("200 sql %s", self._who)
            except Refusal as refusal:
                if refusal.status == 401:
                    raise
                reply = self._refuse(refusal)
            except Exception as error:
                words = "The service cannot make sense of this statement.\nWrite it more simply."
                reply = self._refuse(Refusal(400, words, cause=type(error).__name__))
            await self._send(reply)
        return command != _QUIT

    async def _reply(self, caller: Caller, command: int, packet: "Packet") -> list[bytes]:
        session = self._session
        if command in (_QUERY, _EXECUTE):
            text = decoded(packet.read()) if command == _QUERY else self._bind(packet)
            if (table := await session.run(caller, text)) is None:
                return self._ok()
            encode = text_row if command == _QUERY else binary_row
            kinds = [kind for _, kind in table.columns]
            rows = await asyncio.to_thread(lambda: [encode(kinds, row) for row in table.rows])
            head = [length_of(len(kinds)), *self._described(table)]
            if command == _QUERY or not packet.getvalue()[5] & 1:
                return [*head, *rows, self._end(table.notes)]
            self._cursor = packet.getvalue()[1:5], iter(rows)
            return [*head[:-1], self._end(table.notes, _HAS_CURSOR)]
        if command == _FETCH:
            return self._fetch(packet)
        if command == _PREPARE:
            return await self._prepare(caller, decoded(packet.read()))
        if command == _FIELDS:
            columns = await session.columns_of(caller, packet.ended())
            return [*(column_packet(*each) + b"\xfb" for each in columns), self._end()]
        if command == _USE:
            session.use(caller, decoded(packet.read()))
        elif command == _RESET:
            self._reset()
        elif command == _RESET_STATEMENT:
            statement = self._statement(packet)
            statement.long_data, statement.long_size = {}, 0
        elif command != _PING:
            raise mistake("This port does not take that command.\nSend a SELECT.", 1047)
        return self._ok()

    async def _prepare(self, caller: Caller, text: str) -> list[bytes]:
        parts = split_at_parameters(text)
        if len(self._prepared) >= MOST_PREPARED or self._held() + len(text) > MOST_BYTES:
            raise mistake(
                f"A connection may hold {MOST_PREPARED} prepared statements, with {MOST_BYTES:,} "
                "characters in all.\nClose some of them.",
                1461,
            )
        table = await self._session.foresee(caller, bound(parts, ["NULL"] * (len(parts) - 1)))
        self._prepared[number := next(self._numbers)] = _Prepared(parts, len(text))
        parameters = Table([("?", "string")] * (len(parts) - 1))
        head = struct.pack("<xIHH3x", number, len(table.columns), len(parameters.columns))
        return [head, *self._described(parameters), *self._described(table)]

    def _fetch(self, packet: "Packet") -> list[bytes]:
        if self._cursor is None or self._cursor[0] != packet.take(4):
            raise mistake("Only the newest cursor is open.\nRun the statement again.", 1421)
        rows = list(itertools.islice(self._cursor[1], count := packet.number(4)))
        return [*rows, self._end(0, _LAST_ROW if len(rows) < count else _HAS_CURSOR)]

    def _held(self) -> int:
        return sum(x.size + x.long_size for x in self._prepared.values())

    def _statement(self, packet: "Packet") -> _Prepared:
        if (found := self._prepared.get(packet.number(4))) is None:
            raise mistake("There is no such prepared statement.\nPrepare it again.", 1243)
        return found

    def _add_long_data(self, packet: "Packet") -> None:
        """The protocol has no reply to this, so too much is refused when the statement is run."""
        statement, at, data = self._statement(packet), packet.number(2), packet.read()
        statement.long_size += len(data)
        if self._held() > MOST_BYTES:
            statement.long_size += MOST_BYTES
        elif at < len(statement.parts) - 1:
            statement.long_data.setdefault(at, bytearray()).extend(data)

    def _bind(self, packet: "Packet") -> str:
        statement = self._statement(packet)
        long_data, has_overflowed = statement.long_data, statement.long_size > MOST_BYTES
        statement.long_data, statement.long_size = {}, 0
        if has_overflowed:
            raise _too_large()
        packet.take(5)
        count = len(statement.parts) - 1
        nulls = packet.number((count + 7) // 8)
        if count and packet.number(1):
            statement.types = packet.take(2 * count)
        types, values = Packet(statement.types), []
        for at in range(count):
            kind, is_unsigned = types.number(1), bool(types.number(1) & 128)
            if at in long_data:
                values.append(quoted(decoded(long_data[at])))
            else:
                values.append("NULL" if nulls >> at & 1 else literal_of(packet, kind, is_unsigned))
        return bound(statement.parts, values)

    @property
    def _status(self) -> int:
        """Drivers then double a quote in bound text, as our dialect does."""
        return _NO_BACKSLASH_ESCAPES | _AUTOCOMMIT * self._session.autocommit

    def _ok(self) -> list[bytes]:
        return [struct.pack("<3xH2x", self._status)]

    def _end(self, notes: int = 0, status: int = 0) -> bytes:
        return struct.pack("<BHH", 0xFE, notes, self._status | status)

    def _described(self, table: Table) -> list[bytes]:
        return (
            [*(column_packet(*each) for each in table.columns), self._end()]
            if table.columns
            else []
        )

    def _refuse(self, refusal: Refusal) -> list[bytes]:
        log.info("%s sql %s %s", refusal.status, self._who, " ".join(refusal.cause.splitlines()))
        return [error_packet(refusal)]


def _proves(proof: bytes, nonce: bytes, digest: bytes) -> bool:
    """A client sends SHA1(token), masked by a hash of the nonce and of SHA1(SHA1(token))."""
    mask = hashlib.sha1(nonce + digest).digest()
    once = bytes(a ^ b for a, b in zip(proof, mask, strict=False))
    return len(proof) == len(mask) and secrets.compare_digest(hashlib.sha1(once).digest(), digest)


def _too_large() -> Refusal:
    return Refusal(413, f"A request may have {MOST_BYTES:,} bytes.\nList fewer keys, or send less.")


def _too_many(who: str, most: int) -> Refusal:
    words = f"{who} may have {most} connections.\nClose some, or make the client's pool smaller."
    return Refusal(429, words, {"code": 1040})
