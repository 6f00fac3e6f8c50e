/* An open-addressing table from 64-bit keys to rows. Both C and C++ read this file. */
#pragma once

typedef struct {
  unsigned long long key;
  unsigned row, padding;
} HashSlot;

typedef struct {
  HashSlot *slots; /* aligned to 16 bytes; all ones means empty */
  int bits;        /* there are 2^bits slots, more than the keys */
} HashTable;
