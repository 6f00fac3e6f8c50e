#include "cli/selftest/findings.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#include "cli/selftest/redact.h"

enum { LINE = 256, RESULTS = CHECK_PENDING };

static const char *const RESULT_NAMES[RESULTS] = {"passed", "failed", "skipped"};

static void name_distribution(char name[LINE]) {
  char line[LINE];
  FILE *file = fopen("/etc/os-release", "re");
  snprintf(name, LINE, "unknown");
  while (file && fgets(line, sizeof line, file))
    (void)sscanf(line, "PRETTY_NAME=\"%255[^\"\n]", name);
  if (file)
    fclose(file);
}

void findings_print_machine(Session *session) {
  const j3d_context_info *info = &session->info;
  struct utsname system = {0};
  char distribution[LINE], compiler[LINE];
  const char *name;
  uname(&system);
  name_distribution(distribution);
  redact(j3d_context_compiler(session->context, &name) == J3D_OK ? name : "none", compiler, sizeof compiler);
  if (session->json) {
    json_open(NULL, '{');
    json_text("version", j3d_version());
    json_text("os", distribution);
    json_text("os_kernel", system.release);
    json_text("machine", system.machine);
    json_bool("emulated", session_is_emulated(session));
    json_int("wave_size", info->wave_size);
    json_int("multiprocessors", info->multiprocessors);
    json_int("shared_bytes", info->shared_bytes);
    json_int("driver_version", info->driver_version);
    json_text("compiler", compiler);
  } else {
    printf("jit3d      %s\nsystem     %s, %s %s, %s\n", j3d_version(), distribution, system.sysname,
           system.release, system.machine);
    printf("backend    %s%s\n", info->backend,
           session_is_emulated(session) ? ", an emulation: no GPU is tested" : "");
    printf("device     %s, %d multiprocessors\n", info->device, info->multiprocessors);
    printf("target     %s, waves of %d, %d KiB of shared memory a block\n", info->target, info->wave_size,
           info->shared_bytes / 1024);
    if (info->driver_version)
      printf("driver     %d.%d\n", info->driver_version / 1000, info->driver_version % 1000 / 10);
    printf("compiler   %s\n\n", compiler);
  }
  fflush(stdout);
}

static void print_json(const Check *check, const char *message) {
  json_open(NULL, '{');
  json_text("name", check->name);
  json_text("result", RESULT_NAMES[check->result]);
  json_open("variants", '[');
  if (*check->task.variant)
    json_text(NULL, check->task.variant);
  json_close(']');
  if (*message)
    json_text("message", message);
  json_close('}');
}

static void print_text(const Check *check, char *message) {
  printf("%-7s  %-32s  %s\n", check->result == CHECK_FAILED ? "FAILED" : RESULT_NAMES[check->result],
         check->name, check->result == CHECK_SKIPPED ? "no such variant applies" : check->task.variant);
  char *rest;
  for (const char *line = strtok_r(message, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
    printf("         %s\n", line);
}

int findings_print(Session *session, const Checks *checks) {
  int totals[RESULTS] = {0};
  show_progress(NULL, 0, 0);
  if (session->json) {
    session_describe(session);
    json_open("checks", '[');
  }
  for (const Check *check = checks->items; check < checks->items + checks->count; check++) {
    char message[sizeof check->message];
    redact(check->message, message, sizeof message);
    totals[check->result]++;
    if (session->json)
      print_json(check, message);
    else
      print_text(check, message);
  }
  if (session->json) {
    json_close(']');
    for (int result = 0; result < RESULTS; result++)
      json_int(RESULT_NAMES[result], totals[result]);
    json_close('}');
  } else {
    printf("\n%d passed, %d failed, %d skipped\n", totals[CHECK_PASSED], totals[CHECK_FAILED],
           totals[CHECK_SKIPPED]);
  }
  return totals[CHECK_FAILED];
}
