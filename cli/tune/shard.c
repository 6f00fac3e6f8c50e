#include "cli/tune/shard.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "formats/io/file.h"

/* It begins with a small 64-bit length and a brace, as no text does. A pipe cannot be read twice. */
static bool is_network(const char *path) {
  struct stat status;
  char start[9] = {0};
  FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rb") : NULL;
  const bool begins_so =
      file && fread(start, sizeof start, 1, file) == 1 && !memcmp(start + 4, "\0\0\0\0{", 5);
  if (file)
    fclose(file);
  return begins_so || has_extension(path, ".safetensors");
}

bool manifest_load(const char *path, Manifest *manifest) {
  if (is_network(path))
    return ok(j3d_net_load(NULL, path, &manifest->net));
  if (j3d_manifest_load(path, &manifest->yaml) == J3D_OK)
    return true;
  const char *message = j3d_last_error();
  const bool may_be_own = strstr(message, "unknown operation") && !strstr(message, "did you mean");
  return FAILED("%s%s", message,
                may_be_own ? "; for an application's own, name its plugin in JIT3D_PLUGINS" : "");
}

void manifest_close(Manifest *manifest) {
  j3d_manifest_destroy(manifest->yaml);
  j3d_net_destroy(manifest->net);
}

bool problems_copy(const Manifest *manifest, Problems *problems) {
  const j3d_problem *all;
  size_t count;
  *problems = (Problems){0};
  if (!ok(manifest->net ? j3d_net_problems(manifest->net, &all, &count)
                        : j3d_manifest_problems(manifest->yaml, &all, &count)))
    return false;
  if (!(problems->items = calloc(count + 1, sizeof *all)))
    return FAILED("out of memory");
  for (; problems->count < (int)count; problems->count++)
    problems->items[problems->count] = all[problems->count];
  return true;
}

static bool are_alike(const j3d_problem *a, const j3d_problem *b, Distinction distinction) {
  return strcmp(a->operation, b->operation) == 0 && strcmp(a->parameters, b->parameters) == 0 &&
         (distinction == BY_PARAMETERS || j3d_bucket_size(a->size) == j3d_bucket_size(b->size));
}

static void keep_distinct(Problems *problems, Distinction distinction) {
  int kept = 0;
  for (int i = 0; i < problems->count; i++) {
    int earlier = 0;
    while (earlier < kept && !are_alike(&problems->items[earlier], &problems->items[i], distinction))
      earlier++;
    if (earlier == kept)
      problems->items[kept++] = problems->items[i];
  }
  problems->count = kept;
}

static bool read_shard(const char *text, long *index, long *count) {
  char *end;
  *index = strtol(text, &end, 10);
  *count = *end == '/' ? strtol(end + 1, &end, 10) : 0;
  return (!*end && *index >= 1 && *index <= *count) ||
         MISUSED("--shard is '%s', but must be I/N with I from 1 to N, such as 1/8", text);
}

/* Problems are dealt in turn, since neighbours in a manifest cost about the same. */
bool problems_keep_shard(Problems *problems, Distinction distinction, const Arguments *arguments) {
  const char *text = option(arguments, "--shard");
  long index, count;
  if (!read_shard(text ? text : "1/1", &index, &count))
    return false;
  keep_distinct(problems, distinction);
  int kept = 0;
  for (int i = 0; i < problems->count; i++)
    if (i % count == index - 1)
      problems->items[kept++] = problems->items[i];
  problems->count = kept;
  return true;
}
