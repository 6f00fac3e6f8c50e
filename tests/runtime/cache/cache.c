/* What the cache keeps, under which key, and where. */
#include <inttypes.h>
#include <pthread.h>

#include "runtime/modules.h"
#include "tests/runtime/cache/support.h"

TestSuite(cache, .init = use_own_cache);

Test(cache, a_hit_needs_no_compiler_and_writes_nothing) {
  fill_cache();
  const char *before = snapshot();
  setenv("JIT3D_CXX", scratch("absent"), 1);
  expect_winner_survives(0, "");
  cr_assert_eq(machine_info().cache_hits, 1);
  cr_assert_null(context->compiler);
  cr_assert_str_eq(snapshot(), before);
}

static bool holds_the_database_open(void) {
  return strstr(shell("ls -l /proc/%d/fd", (int)getpid()).out, "cache.db\n");
}

Test(cache, an_open_database_is_given_up_when_it_changes_and_with_its_context) {
  fill_cache();
  reopen();
  compute();
  cr_assert(holds_the_database_open());
  run_sql("DELETE FROM binaries");
  j3d_context *other = open_quietly();
  j3d_context_info info = {.size = sizeof info};
  cr_assert(samples_right(other, WINNER, NULL));
  OK(j3d_context_query(other, &info));
  cr_assert(info.compiled == 1 && info.cache_hits == 0);
  j3d_context_close(other);
  cr_assert(!holds_the_database_open());
}

Test(cache, a_path_may_have_any_characters) {
  setenv("JIT3D_CACHE", scratch("a b%41?mode=memory#'é/cache.db"), 1);
  fill_cache();
  open_machine_with("sm_80",
                    (j3d_context_options){.cache = "", .shipped_cache = getenv("JIT3D_CACHE"), .frozen = 1});
  cr_assert_str_eq(compute(), "stored");
}

Test(cache, the_target_and_the_template_are_in_the_key) {
  fill_cache();
  open_machine("sm_86");
  cr_assert(samples_right(context, WINNER, NULL));
  cr_assert_eq(machine_info().compiled, 1);

  int tuned;
  setenv("JIT3D_TEMPLATE_DIR", scratch(""), 1);
  write_scratch("common/fault.cuh", text_of("%s// changed\n", read_whole("templates/common/fault.cuh").data));
  expect_winner_survives(1, "");
  OK(j3d_is_tuned(context, PROBLEM, &tuned));
  cr_assert(!tuned, "a stale winner counts as tuned");
  CONTAINS(shell("jit3d cache list").out, "12.5 us, stale");
}

Test(cache, only_warming_minds_a_changed_compiler) {
  fill_cache();
  setenv("CXX_BANNER", "test c++ 2", 1);
  expect_winner_survives(0, "");
  for (int i = 0; i < 2; i++) {
    OK(j3d_compile(context, PROBLEM, WINNER));
    cr_assert_eq(machine_info().compiled, 1);
  }
  CONTAINS(shell("jit3d cache list --json").out, "test c++ 2");
  expect_winner_survives(0, "");
}

Test(cache, takes_the_newest_binary_that_the_driver_accepts) {
  static const CompilerInfo COMPILERS[] = {
      {"NVRTC 12.9", 1209, 12000}, {"NVRTC 13.0", 1300, 13000}, {"NVRTC 11.8", 1108, 11000}};
  static const struct {
    int driver;
    const char *expected;
  } CASES[] = {{13010, "NVRTC 13.0"}, {12040, "NVRTC 12.9"}, {11080, "NVRTC 11.8"}, {10020, ""}};
  const Digest key = digest_of("key", 3);
  reopen();
  for (int i = 0; i < COUNT_OF(COMPILERS); i++)
    OK(cache_store_binary(&context->cache, &(j3d_binary_entry){.key = key.hex}, &COMPILERS[i],
                          &(Text){.data = (char *)COMPILERS[i].name, .length = 10}));
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    Text binary = {0};
    cache_find_binary(&context->cache, (BinaryQuery){.key = key.hex, .driver_version = CASES[i].driver},
                      &binary);
    cr_assert_str_eq(text_string(&binary), CASES[i].expected);
    text_free(&binary);
  }
}

typedef struct {
  pthread_t thread;
  Text heard;
} Listener;

static void hear_log(void *user, const char *message) {
  Listener *listener = user;
  text_printf(&listener->heard, "%s\n",
              pthread_equal(listener->thread, pthread_self()) ? message : "ELSEWHERE");
}

static void hear_progress(void *user, const char *stage, int64_t done, int64_t total) {
  char line[LINE_BYTES];
  FORMAT(line, "%s %" PRId64 "/%" PRId64, stage, done, total);
  hear_log(user, line);
}

Test(cache, compiles_and_hits_are_told_on_the_callers_thread) {
  Request requests[2] = {{.name = "fps/block"}, {.name = "fps/block"}};
  for (int i = 0; i < 2; i++)
    OK(params_add(&requests[i].params, "THREADS=64 POINTS=%d", 4 << i));
  const char *heard[2];
  for (int i = 0; i < 2; i++) {
    Listener listener = {.thread = pthread_self()};
    open_machine_with("sm_80",
                      (j3d_context_options){.log = hear_log, .progress = hear_progress, .user = &listener});
    OK(modules_load(context, requests, 2, NULL));
    close_machine();
    heard[i] = keep(listener.heard.data);
    cr_assert_null(strstr(heard[i], "ELSEWHERE"));
  }
  CONTAINS(heard[0], "compiling 0/2\n");
  CONTAINS(heard[0], "compiled fps/block THREADS=64 POINTS=8");
  CONTAINS(heard[0], " for sm_80 in ");
  CONTAINS(heard[0], " ms\ncompiling 2/2\n");
  CONTAINS(heard[1], "took fps/block THREADS=64 POINTS=4");
  cr_assert_null(strstr(heard[1], "compil"));
}

Test(cache, default_places_are_private_to_the_user) {
  umask(0);
  unsetenv("JIT3D_CACHE");
  unsetenv("XDG_STATE_HOME");
  setenv("XDG_CACHE_HOME", scratch("new/xdg"), 1);
  setenv("HOME", scratch("new/home"), 1);
  fill_cache();
  write_scratch("new/xdg/jit3d/cache.db", "a header that is gone");
  expect_winner_survives(1, "was damaged");
  cr_assert_str_eq(shell("find new -perm /077").out, "");
  cr_assert_str_eq(shell("find new -type f ! -name '*damaged*' | LC_ALL=C sort").out,
                   "new/home/.local/state/jit3d/cache.db.winners.log\nnew/xdg/jit3d/cache.db\nnew/xdg/jit3d/"
                   "cache.db.claims\n");

  cr_assert_eq(shell("rm -r new/xdg").exit_code, 0); /* as people clear their caches */
  expect_winner_survives(1, "");
}

Test(cache, no_home_costs_one_warning) {
  unsetenv("JIT3D_CACHE");
  unsetenv("XDG_CACHE_HOME");
  unsetenv("HOME");
  reopen();
  cr_assert_str_eq(compute(), "default");
  cr_assert_str_eq(text_string(&warnings),
                   "HOME is not set, so nothing will be cached; set JIT3D_CACHE to a file\n");
  FAILS(j3d_winner_store(context, PROBLEM, WINNER, &(j3d_timing){1, 0}, false), J3D_ERROR_IO, "no cache");
}

Test(cache, a_shipped_one_is_read_and_never_written) {
  fill_cache();
  const char *before = snapshot();
  open_machine_with(
      "sm_80", (j3d_context_options){.cache = scratch("own/cache.db"), .shipped_cache = scratch("cache.db")});
  cr_assert_str_eq(compute(), "stored");
  cr_assert_eq(machine_info().compiled, 0);
  cr_assert(samples_right(context, RUNNER_UP, NULL));
  cr_assert_str_empty(text_string(&warnings));
  cr_assert_str_eq(snapshot(), before);

  open_machine_with("sm_80", (j3d_context_options){.shipped_cache = scratch("typo.db")});
  cr_assert_str_eq(compute(), "stored");
  CONTAINS(text_string(&warnings), "typo.db: No such file");
}

/* The fixtures are a dump of a cache that format 1 wrote, and its log. Every later release must read them. */
Test(cache, format_1_opens) {
  run_sql(read_whole("tests/fixtures/cache-format-1.sql").data);
  const Run from_database = shell("jit3d cache list && jit3d cache verify");
  const Run from_log = shell(
      "cp $ROOT/tests/fixtures/winners-format-1.log new.db.winners.log && jit3d cache list --cache new.db");
  CONTAINS(from_database.out, "host sm_80         1 B  fps/block THREADS=64 POINTS=4");
  for (int i = 0; i < 2; i++) {
    const Run *run = i ? &from_log : &from_database;
    CONTAINS(run->out, "host as sm_80: fps dtype=f32 dims=3 few_samples=0, sizes to 256\n        block "
                       "THREADS=64 POINTS=4, 12.5 us");
    cr_assert_str_empty(run->err);
  }
  run_sql("DELETE FROM binaries"); /* the fixture's has no code */
  expect_winner_survives(1, "");
}
