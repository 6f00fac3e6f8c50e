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

// Each key's row, or -1, as for EMPTY_KEY. The searches go in step, so that their loads overlap.
template <int COUNT>
DEVICE void hash_find_each(const HashTable &table, const u64 (&keys)[COUNT], int (&rows)[COUNT]) {
  using Entry = Vector<u64, 2>;
  u32 slots[COUNT], searching = 0;
#pragma unroll
  for (int i = 0; i < COUNT; i++) {
    slots[i] = hash_place(keys[i], table.size);
    searching |= u32(keys[i] != EMPTY_KEY) << i;
    rows[i] = -1;
  }
  while (searching) {
    Entry entries[COUNT] = {};
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      if (searching >> i & 1)
        entries[i] = *reinterpret_cast<const Entry *>(&table.slots[slots[i]]);
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      if (searching >> i & 1 && (entries[i].at[0] == keys[i] || entries[i].at[0] == EMPTY_KEY)) {
        rows[i] = int(entries[i].at[1]); // an empty slot's row is all ones too
        searching ^= 1 << i;
      }
      slots[i] = next_slot(table, slots[i]);
    }
  }
}

DEVICE int hash_find(const HashTable &table, u64 key) {
  int rows[1];
  hash_find_each(table, {key}, rows);
  return rows[0];
}
