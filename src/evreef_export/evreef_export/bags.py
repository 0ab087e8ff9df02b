"""Opening ROS 1, sqlite3 and MCAP bags without ROS."""

import heapq
import logging
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

from evreef_data.errors import InputError, require_extra
from evreef_export.images import numbered


class Topic(NamedTuple):
    name: str
    type: str  # As ROS 2 writes it: package/msg/Name.
    definition: str  # The .msg or IDL text; empty if the bag holds none.
    count: int  # type: ignore[assignment]


class Message(NamedTuple):
    topic: str
    received_ns: int
    data: bytes


class Bag:
    """A .bag, .db3 or .mcap file, or a ROS 2 folder, with or without a usable metadata.yaml."""

    def __init__(self, path: Path) -> None:
        require_extra("rosbags", "convert", "reading bags")
        from rosbags.typesys import Stores, get_typestore

        self.path = path
        with self._failing_clearly(), ExitStack() as stack:
            self.is_ros1 = path.is_file() and _starts_with(path, b"#ROSBAG")
            self._readers = self._open(stack)
            self._stack = stack.pop_all()
        self._types = get_typestore(Stores.ROS1_NOETIC if self.is_ros1 else Stores.ROS2_JAZZY)
        self.topics: dict[str, Topic] = {}
        for link in (link for reader in self._readers for link in reader.connections):
            count = link.msgcount + (
                self.topics[link.topic].count if link.topic in self.topics else 0
            )
            self.topics[link.topic] = Topic(link.topic, link.msgtype, link.msgdef.data, count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def choose(self, candidates: Collection[str], wanted: str | None, what: str) -> Topic:
        """The one candidate topic, or the one that the user asked for."""
        if wanted is not None:
            candidates = [name for name in candidates if name.strip("/") == wanted.strip("/")]
        if not candidates:
            listing = ", ".join(f"{t.name} ({t.type})" for t in self.topics.values()) or "none"
            place = f" on {wanted}" if wanted else ""
            raise InputError(f"{self.path}: holds no {what}{place}; its topics: {listing}")
        if len(candidates) > 1:
            raise InputError(f"{self.path}: has {what} on {' and '.join(candidates)}; give --topic")
        return self.topics[next(iter(candidates))]

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        """The raw messages of these topics, in the order in which they were received."""
        with self._failing_clearly():
            streams = [
                reader.messages(links)
                for reader in self._readers
                if (links := [link for link in reader.connections if link.topic in topics])
            ]
            for link, received_ns, data in heapq.merge(*streams, key=lambda message: message[1]):
                yield Message(link.topic, received_ns, data)

    def register(self, type_name: str, definition: str) -> None:
        """Teach `deserialize` a type beyond ROS's standard ones, from its .msg text."""
        from rosbags.typesys import get_types_from_msg

        self._types.register(get_types_from_msg(definition, type_name))

    def deserialize(self, message: Message) -> Any:
        decode = self._types.deserialize_ros1 if self.is_ros1 else self._types.deserialize_cdr
        with self._failing_clearly():
            return decode(message.data, self.topics[message.topic].type)

    def _open(self, stack: ExitStack) -> list[Any]:
        from rosbags import rosbag1, rosbag2

        if self.is_ros1:
            return [stack.enter_context(rosbag1.Reader(self.path))]
        try:
            return [stack.enter_context(rosbag2.Reader(self.path))]
        except (rosbag2.ReaderError, FileNotFoundError):
            files = numbered(self.path, "*.db3") + numbered(self.path, "*.mcap")
            if not files:
                raise
        readers = [stack.enter_context(rosbag2.Reader(file)) for file in files]
        logging.warning(
            "%s: metadata.yaml is missing or unusable; read the files beside it", self.path
        )
        return readers

    @contextmanager
    def _failing_clearly(self) -> Iterator[None]:
        """rosbags lets through the errors of SQLite, struct and each decompressor."""
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError) and error.errno:
                raise
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise InputError(f"{self.path}: truncated or damaged bag ({cause})") from None


def _starts_with(path: Path, signature: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(signature)) == signature
