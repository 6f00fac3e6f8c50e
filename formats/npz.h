/* NumPy's .npz: a zip archive of .npy files, stored or deflated. */
#pragma once

#include "formats/archive.h"
#include "formats/words.h"

enum { NPZ_MAX_ARRAYS = 1024 };

typedef struct {
  Archive archive;
  int count;
  Word names[NPZ_MAX_ARRAYS]; /* as numpy.load has them */
  int64_t entries[NPZ_MAX_ARRAYS];
} Npz;

/* Fails unless it holds an array. Close it whatever this returns. */
bool npz_open(const File *file, Npz *npz);
void npz_close(Npz *npz);

/* The names, for a message. In a static buffer. */
const char *npz_names_text(const Npz *npz);

/* One array as a .npy file, which has the archive's name. Close it whatever this returns. */
bool npz_extract(const Npz *npz, int array, File *npy);
