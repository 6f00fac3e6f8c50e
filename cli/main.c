#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "cli/library_files.h"
#include "cli/verbs.h"
#include "formats/io/outputs.h"

#define COMMON_OPTIONS "--backend= --cache= --json --help -h "

static const Verb *const VERBS[] = {
    &VERB_INFO,     &VERB_EMIT,   &VERB_WARM,    &VERB_TUNE,  &VERB_CACHE,  &VERB_SELFTEST,     &VERB_BENCH,
    &VERB_DEMO,     &VERB_OPS,    &VERB_RUN,     &VERB_NET,   &VERB_CONV,   &VERB_BEV,          &VERB_FPS,
    &VERB_VOXELIZE, &VERB_RENDER, &VERB_CONVERT, &VERB_TRAIN, &VERB_WORKER, &VERB_DEVICE_WORKER};

static void print_help(FILE *to, const Verb *only) {
  fputs("Usage:\n", to);
  for (int i = 0; i < COUNT_OF(VERBS); i++)
    if (VERBS[i]->summary && (!only || VERBS[i] == only))
      fprintf(to, "  jit3d %s%s\n      %s\n", VERBS[i]->name, VERBS[i]->usage, VERBS[i]->summary);
  fputs("\nEvery verb takes:\n"
        "  --backend cuda|hip|host   default: cuda, else hip, else host\n"
        "  --target T                sm_90a, gfx942, ...: what to compile for, or what host stands in for\n"
        "  --cache FILE              default: JIT3D_CACHE, else ~/.cache/jit3d/cache.db\n"
        "  --json                    print one JSON object\n",
        to);
}

static bool open_outputs(const Arguments *arguments) {
  outputs_open();
  for (int i = 0; i < arguments->option_count; i++)
    if (arguments->options[i].is_output &&
        !outputs_add(arguments->options[i].name, arguments->options[i].value))
      return false;
  return outputs_hold_streams();
}

static bool run(const Verb *verb, int count, char **words) {
  char known[512];
  Arguments arguments;
  snprintf(known, sizeof known, COMMON_OPTIONS "%s", verb->options);
  if (!arguments_parse(count, words, known, &arguments))
    return false;
  if (option(&arguments, "--help") || option(&arguments, "-h")) {
    print_help(stdout, verb);
    return true;
  }
  if (arguments.count < verb->least_positional)
    return MISUSED("an argument is missing");
  if (arguments.count > verb->most_positional)
    return MISUSED("unexpected argument '%s'", arguments.positional[verb->most_positional]);
  Session session = {0};
  bool fine = open_outputs(&arguments) && session_open(&session, &arguments, verb->need) &&
              library_files_are_spared(&session) && verb->run(&session, &arguments) && json_was_printed();
  session_close(&session);
  show_progress(NULL, 0, 0);
  fine = fine && outputs_commit();
  outputs_close();
  return fine;
}

int main(int count, char **words) {
  signal(SIGXFSZ, SIG_IGN); /* a file size limit then fails the write, which cleans up after itself */
  const char *name = count > 1 ? words[1] : "";
  if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help")) {
    print_help(stdout, NULL);
    return 0;
  }
  if (!strcmp(name, "--version")) {
    printf("jit3d %s\n", j3d_version());
    return 0;
  }
  for (int i = 0; i < COUNT_OF(VERBS); i++) {
    const Verb *verb = VERBS[i];
    if (strcmp(verb->name, name) != 0)
      continue;
    if (run(verb, count - 2, words + 2))
      return 0;
    note("%s", failure_message());
    if (failure_exit_code() == EXIT_WRONG_CALL)
      fprintf(stderr, "Usage: jit3d %s%s\n", verb->name, verb->usage);
    return failure_exit_code();
  }
  if (*name)
    note("unknown verb '%s'", name);
  print_help(stderr, NULL);
  return EXIT_WRONG_CALL;
}
