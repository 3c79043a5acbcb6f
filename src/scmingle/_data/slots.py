"""All-or-nothing updates of the slots of AnnData and MuData objects."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import pandas as pd


class SlotUpdate(NamedTuple):
    """An assignment to ``key`` in a slot of ``data`` or of its modality ``mod``. A ``value`` of ``None`` deletes it."""

    data: Any
    mod: str | None
    slot: str
    key: str
    value: Any

    def get_entries(self) -> Any:
        """Return the slot. It must not be cached: the first write to a view replaces its slots and its modalities."""
        return getattr(self.data if self.mod is None else self.data.mod[self.mod], self.slot)


def apply_slot_updates(updates: Sequence[SlotUpdate]) -> None:
    """Apply all updates, or restore the previous entries if any exception occurs, ``KeyboardInterrupt`` included."""
    with ExitStack() as rollback:
        for update in updates:
            rollback.callback(_make_undo_callback(update))
            _apply_update(update)
        rollback.pop_all()


def _apply_update(update: SlotUpdate) -> None:
    entries = update.get_entries()
    if isinstance(update.value, pd.arrays.NumpyExtensionArray):
        entries[update.key] = update.value.to_numpy()
    elif update.value is not None:
        entries[update.key] = update.value
    elif update.key in entries:
        del entries[update.key]


def _make_undo_callback(update: SlotUpdate) -> Callable[[], None]:
    """Return a function that restores the current state of the entry that ``update`` changes."""
    key = update.key
    entries = update.get_entries()
    entry_exists = key in entries
    previous_value = entries[key] if entry_exists else None
    column_index = list(entries).index(key) if entry_exists and isinstance(entries, pd.DataFrame) else None

    def undo_update() -> None:
        current_entries = update.get_entries()
        if column_index is not None and key not in current_entries:
            current_entries.insert(column_index, key, previous_value)
        elif entry_exists:
            current_entries[key] = previous_value
        elif key in current_entries:
            del current_entries[key]

    return undo_update
