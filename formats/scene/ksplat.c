/* The .ksplat of GaussianSplats3D: a header, those of the sections, and each section's buckets and records.
 * Level 0 has f32. Levels 1 and 2 have f16, with positions as offsets from a bucket's centre; in 2, a
 * harmonic is a byte. */
#include <string.h>

#include "formats/scene/readers.h"

enum { HEADER_BYTES = 4096, SECTION_HEADER_BYTES = 1024 };

typedef struct {
  uint8_t major, minor, unused[2];
  uint32_t sections, loaded_sections, capacity, count;
  uint16_t level, padding;
  float centre[3], least_harmonic, most_harmonic;
} Header;

typedef struct {
  uint32_t count, capacity, bucket_size, buckets;
  float bucket_width;
  uint16_t bucket_bytes, padding;
  uint32_t half_steps, bytes, full_buckets, partial_buckets;
  uint16_t degree;
} SectionHeader;

typedef struct {
  SectionHeader header;
  const unsigned char *partial_sizes, *centres, *records;
} Section;

typedef struct {
  const File *file;
  Header header;
  Scalar real, harmonic;
} Ksplat;

static bool truncated(const File *file) {
  return FAILED("%s is truncated; copy or save it again", file->name);
}

static bool damaged(const Ksplat *ksplat, const char *reason) {
  return FAILED("%s is damaged (%s); copy or save it again", ksplat->file->name, reason);
}

static size_t first_section_start(const Ksplat *ksplat) {
  return HEADER_BYTES + (size_t)ksplat->header.sections * SECTION_HEADER_BYTES;
}

static bool read_header(Ksplat *ksplat) {
  const File *file = ksplat->file;
  Header *header = &ksplat->header;
  if (file->length < sizeof *header)
    return truncated(file);
  memcpy(header, file->bytes, sizeof *header);
  if (header->major != 0 || header->minor == 0 || header->level > 2)
    return FAILED("%s is not a .ksplat file of version 0.1 and level 0 to 2: it says %d.%d and %d",
                  file->name, header->major, header->minor, header->level);
  header->least_harmonic = header->least_harmonic ? header->least_harmonic : -1.5f;
  header->most_harmonic = header->most_harmonic ? header->most_harmonic : 1.5f;
  ksplat->real = (Scalar){'f', header->level ? 2 : 4};
  ksplat->harmonic = header->level == 2 ? (Scalar){'u', 1} : ksplat->real;
  return first_section_start(ksplat) <= file->length || truncated(file);
}

/* `start` moves on to the next section. */
static bool read_section(const Ksplat *ksplat, size_t index, size_t *start, Section *section) {
  enum { REALS = 3 + 3 + 4, COLOUR_BYTES = 4 };
  const File *file = ksplat->file;
  SectionHeader *header = &section->header;
  memcpy(header, file->bytes + HEADER_BYTES + index * SECTION_HEADER_BYTES, sizeof *header);
  header->half_steps = header->half_steps ? header->half_steps : INT16_MAX;
  if (header->degree > 3 || header->count > header->capacity ||
      (ksplat->header.level && header->count && header->bucket_bytes != sizeof(float[3])))
    return damaged(ksplat, "a section has an impossible header");
  const size_t record_bytes = REALS * ksplat->real.bytes + COLOUR_BYTES +
                              3 * (harmonics_up_to(header->degree) - 1) * ksplat->harmonic.bytes;
  const size_t centres = *start + header->partial_buckets * sizeof(uint32_t);
  const size_t records = centres + (size_t)header->buckets * header->bucket_bytes;
  const size_t end = records + header->capacity * record_bytes;
  if (end > file->length)
    return truncated(file);
  section->partial_sizes = file->bytes + *start;
  section->centres = file->bytes + centres;
  section->records = file->bytes + records;
  *start = end;
  return true;
}

static double take(const unsigned char **at, Scalar type) {
  *at += type.bytes;
  return scalar_load(type, *at - type.bytes, false);
}

/* Each band has its red coefficients, then its green and its blue. */
static void take_harmonics(const Ksplat *ksplat, const unsigned char **at, int degree,
                           const SceneFile *result, int64_t row) {
  const double least = ksplat->header.least_harmonic, span = ksplat->header.most_harmonic - least;
  for (int band = 1; band <= degree; band++)
    for (int channel = 0; channel < 3; channel++)
      for (int k = band * band; k < harmonics_up_to(band); k++) {
        const double stored = take(at, ksplat->harmonic);
        scene_file_harmonic(result, row, k)[channel] =
            (float)(ksplat->header.level == 2 ? least + span * stored / 255 : stored);
      }
}

static void take_record(const Ksplat *ksplat, Section *section, const float centre[3],
                        const SceneFile *result, int64_t row) {
  const Scene *scene = &result->scene;
  const unsigned char **at = &section->records;
  const Scalar byte = {'u', 1}, offset = {'u', 2};
  const double half_steps = section->header.half_steps,
               step = section->header.bucket_width / (2 * half_steps);
  for (int i = 0; i < 3; i++)
    scene->means[3 * row + i] =
        (float)(ksplat->header.level ? centre[i] + (take(at, offset) - half_steps) * step
                                     : take(at, ksplat->real));
  for (int i = 0; i < 3; i++)
    scene->scales[3 * row + i] = (float)take(at, ksplat->real);
  for (int i = 0; i < 4; i++)
    scene->quats[4 * row + i] = (float)take(at, ksplat->real);
  for (int i = 0; i < 3; i++)
    scene_file_harmonic(result, row, 0)[i] = harmonic_of_colour(take(at, byte) / 255);
  scene->opacities[row] = (float)(take(at, byte) / 255);
  take_harmonics(ksplat, at, section->header.degree, result, row);
}

/* The records fill the full buckets and then the partial ones, in order. Level 0 has no buckets. */
static bool take_section(const Ksplat *ksplat, Section *section, const SceneFile *result, int64_t *row) {
  const SectionHeader *header = &section->header;
  const int64_t end = *row + header->count;
  for (uint32_t bucket = 0; *row < end; bucket++) {
    int64_t size = header->count;
    float centre[3] = {0};
    if (ksplat->header.level) {
      if (bucket >= min_i64(header->buckets, (int64_t)header->full_buckets + header->partial_buckets))
        return damaged(ksplat, "a Gaussian is in no bucket");
      size = bucket < header->full_buckets ? header->bucket_size
                                           : (int64_t)take(&section->partial_sizes, (Scalar){'u', 4});
      memcpy(centre, section->centres + bucket * sizeof centre, sizeof centre);
    }
    for (; size > 0 && *row < end; size--)
      take_record(ksplat, section, centre, result, (*row)++);
  }
  return true;
}

/* Checks that the file holds every section. */
static bool allocate_for_sections(const Ksplat *ksplat, SceneFile *result) {
  int64_t count = 0, degree = 0;
  for (size_t i = 0, start = first_section_start(ksplat); i < ksplat->header.sections; i++) {
    Section section;
    if (!read_section(ksplat, i, &start, &section))
      return false;
    count += section.header.count;
    degree = max_i64(degree, section.header.degree);
  }
  return (count == ksplat->header.count || damaged(ksplat, "its sections do not add up to its count")) &&
         scene_file_allocate(ksplat->file, count, (int)degree, result);
}

bool ksplat_parse(const File *file, SceneFile *result) {
  Ksplat ksplat = {.file = file};
  if (!read_header(&ksplat) || !allocate_for_sections(&ksplat, result))
    return false;
  int64_t row = 0;
  for (size_t i = 0, start = first_section_start(&ksplat); i < ksplat.header.sections; i++) {
    Section section;
    if (!read_section(&ksplat, i, &start, &section) || !take_section(&ksplat, &section, result, &row))
      return false;
  }
  store_means(result->scene.means, sizeof(float), result);
  return true;
}
