#include "formats/npz.h"

#include <string.h>

bool npz_open(const File *file, Npz *npz) {
  npz->count = 0;
  if (!archive_open(file, "write it with numpy.savez", &npz->archive))
    return false;
  for (int64_t entry = 0; entry < archive_entries(&npz->archive); entry++) {
    const char *name = archive_entry_name(&npz->archive, entry);
    if (!name || !has_extension(name, ".npy"))
      continue;
    if (npz->count == NPZ_MAX_ARRAYS)
      return FAILED("%s holds more than %d arrays", file->name, NPZ_MAX_ARRAYS);
    npz->entries[npz->count] = entry;
    npz->names[npz->count++] = (Word){name, (int64_t)(strlen(name) - strlen(".npy"))};
  }
  return npz->count || FAILED("%s is an archive with no .npy file in it; unpack it", file->name);
}

void npz_close(Npz *npz) { archive_close(&npz->archive); }

const char *npz_names_text(const Npz *npz) {
  enum { MOST_LISTED = 8 };
  static char text[512];
  int length = 0;
  for (int i = 0; i < npz->count && i < MOST_LISTED; i++)
    length += snprintf(text + length, sizeof text - length, "%s'%.*s'", i ? ", " : "", WORD(npz->names[i]));
  snprintf(text + length, sizeof text - length, "%s", npz->count > MOST_LISTED ? " and more" : "");
  return text;
}

bool npz_extract(const Npz *npz, int array, File *npy) {
  return archive_extract(&npz->archive, npz->entries[array], UINT64_MAX, npy);
}
