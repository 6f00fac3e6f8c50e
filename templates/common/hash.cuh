// Insert in one kernel, find in a later one. Any key but all ones will do.
#pragma once

#include "common/hash.h"

constexpr u64 EMPTY_KEY = ~0ull;

// A place below `size`. Fibonacci hashing spreads the runs of consecutive keys that grids produce.
DEVICE u32 hash_place(u64 key, u32 size) { return u32((key * 0x9e3779b97f4a7c15ull >> 32) * size >> 32); }

DEVICE u32 next_slot(const HashTable &table, u32 slot) { return slot + 1 == table.size ? 0 : slot + 1; }

// Returns the key's slot. A key inserted several times keeps its lowest row, whatever the order of the
// threads.
DEVICE u32 hash_insert(const HashTable &table, u64 key, int row) {
  for (u32 slot = hash_place(key, table.size);; slot = next_slot(table, slot)) {
    const u64 found = atomic_cas(&table.slots[slot].key, EMPTY_KEY, key);
    if (found == EMPTY_KEY || found == key) {
      atomic_min(&table.slots[slot].row, u32(row));
      return slot;
    }
  }
}

// The key's row, or -1.
DEVICE int hash_find(const HashTable &table, u64 key) {
  for (u32 slot = hash_place(key, table.size);; slot = next_slot(table, slot)) {
    const auto entry = *reinterpret_cast<const Vector<u64, 2> *>(&table.slots[slot]);
    if (entry.at[0] == key || entry.at[0] == EMPTY_KEY)
      return int(entry.at[1]); // an empty slot's row is all ones too
  }
}
