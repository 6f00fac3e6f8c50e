/* An open-addressing table from 64-bit keys to rows. Both C and C++ read this file. */
#pragma once

typedef struct {
  unsigned long long key;
  unsigned row;
  int note; /* for the table's user; inserting leaves it alone */
} HashSlot;

typedef struct {
  HashSlot *slots; /* aligned to 16 bytes; all ones means empty */
  unsigned size;   /* more than the number of keys */
} HashTable;
