// Insert in one kernel, find in a later one. Any key but all ones will do.
#pragma once

#include "common/hash.h"

constexpr u64 EMPTY_KEY = ~0ull;

// The slots that a key tries in turn. Adjacent keys start in adjacent slots, so that a run of cells shares a
// cache line. After that a key jumps at random: a launch lasts as long as its longest search, and jumps keep
// that short.
struct Probe {
  u32 slot, state;

  DEVICE Probe() : slot(0), state(0) {}
  DEVICE Probe(const HashTable &table, u64 key) {
    const u32 hash = u32(key / 8 * 0x9e3779b97f4a7c15ull >> 32);
    slot = min(scaled(table, hash) + u32(key % 8), table.size - 1);
    state = hash + u32(key % 8);
  }

  DEVICE void advance(const HashTable &table) {
    state = state * 2891336453u + 1; // visits every value
    slot = scaled(table, state);
  }

private:
  static DEVICE u32 scaled(const HashTable &table, u32 fraction) {
    return u32(u64(fraction) * table.size >> 32);
  }
};

// Returns the key's slot. A key inserted several times keeps its lowest row, whatever the order of the
// threads.
DEVICE u32 hash_insert(const HashTable &table, u64 key, int row) {
  for (Probe probe(table, key);; probe.advance(table)) {
    const u64 found = atomic_cas(&table.slots[probe.slot].key, EMPTY_KEY, key);
    if (found == EMPTY_KEY || found == key) {
      atomic_min(&table.slots[probe.slot].row, u32(row));
      return probe.slot;
    }
  }
}

// Each key's row, or -1, as for EMPTY_KEY. The searches go in step, so that their loads overlap.
template <int COUNT>
DEVICE void hash_find_each(const HashTable &table, const u64 (&keys)[COUNT], int (&rows)[COUNT]) {
  Probe probes[COUNT];
  Vector<u64, 2> entries[COUNT]; // an empty slot's row is all ones too
  bool searching[COUNT];
#pragma unroll
  for (int i = 0; i < COUNT; i++) {
    probes[i] = Probe(table, keys[i]);
    entries[i] = {{EMPTY_KEY, EMPTY_KEY}};
    searching[i] = keys[i] != EMPTY_KEY;
  }
  for (bool any = true; any;) {
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      if (searching[i])
        entries[i] = *reinterpret_cast<const Vector<u64, 2> *>(&table.slots[probes[i].slot]);
    any = false;
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      rows[i] = int(entries[i].at[1]);
      searching[i] = rows[i] >= 0 && entries[i].at[0] != keys[i];
      any |= searching[i];
      probes[i].advance(table);
    }
  }
}
