/* What the cache keeps, and that no fault of it fails a computation or loses a winner. */
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numbers.h"
#include "runtime/context.h"
#include "tests/fps_job.h"

static const j3d_problem PROBLEM = {"fps", "", 200};
static const char WINNER[] = "block THREADS=64 POINTS=4";

static void reopen(void) { open_machine_with("sm_80", (j3d_context_options){.cache = scratch("cache.db")}); }

/* Computes, and tells where the variant came from. */
static const char *compute(void) {
  const FpsCase fps = {.rows = 200, .samples = 5};
  j3d_choice choice;
  fps_verify(&fps);
  OK(j3d_fps_plan_choice(fps_set_up(&fps).plan, 200, &choice));
  return choice.origin;
}

static void fill_cache(void) {
  reopen();
  OK(j3d_winner_store(context, &PROBLEM, WINNER, &(j3d_timing){12.5, 0}, false));
  cr_assert_str_eq(compute(), "stored");
  cr_assert_eq(machine_info().compiled, 1);
  cr_assert_str_empty(text_string(&warnings));
}

static void run_sql(const char *sql) {
  sqlite3 *database;
  cr_assert_eq(sqlite3_open(scratch("cache.db"), &database), SQLITE_OK);
  cr_assert_eq(sqlite3_exec(database, sql, NULL, NULL, NULL), SQLITE_OK, "%s", sqlite3_errmsg(database));
  sqlite3_close(database);
}

static void expect_winner_survives(int compiles, const char *warning) {
  reopen();
  cr_assert_str_eq(compute(), "stored");
  cr_assert_eq(machine_info().compiled, compiles);
  CONTAINS(text_string(&warnings), warning);
  cr_assert(*warning ? strchr(warnings.data, '\n')[1] == '\0' : !warnings.length, "%s",
            text_string(&warnings));
}

Test(cache, a_hit_needs_no_compiler) {
  fill_cache();
  setenv("JIT3D_CXX", scratch("absent"), 1);
  expect_winner_survives(0, "");
  cr_assert_eq(machine_info().cache_hits, 1);
  cr_assert_null(context->compiler);
}

Test(cache, the_target_and_the_source_are_in_the_key) {
  fill_cache();
  open_machine_with("sm_86", (j3d_context_options){.cache = scratch("cache.db")});
  fps_verify(&(FpsCase){.variant = WINNER, .rows = 9, .samples = 2});
  cr_assert_eq(machine_info().compiled, 1);

  int tuned;
  setenv("JIT3D_TEMPLATE_DIR", scratch(""), 1);
  write_scratch("common/fault.cuh", text_of("%s// changed\n", read_whole("templates/common/fault.cuh").data));
  expect_winner_survives(1, "");
  OK(j3d_is_tuned(context, &PROBLEM, &tuned));
  cr_assert(!tuned, "a stale winner counts as tuned");
  CONTAINS(shell("jit3d cache list --cache cache.db").out, "12.5 us, stale");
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
    cr_assert(cache_store_binary(&context->cache, &(j3d_binary_entry){.key = key.hex}, &COMPILERS[i],
                                 &(Text){.data = (char *)COMPILERS[i].name, .length = 10}));
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    Text binary = {0};
    cache_find_binary(&context->cache, (BinaryQuery){.key = key.hex, .driver_version = CASES[i].driver},
                      &binary);
    cr_assert_str_eq(text_string(&binary), CASES[i].expected);
    text_free(&binary);
  }
}

Test(cache, a_damaged_binary_costs_one_compile) {
  fill_cache();
  run_sql("UPDATE binaries SET code = zeroblob(length(code))");
  const Run verify = shell("jit3d cache verify --cache cache.db");
  cr_assert_eq(verify.exit_code, 1);
  CONTAINS(verify.out, "DAMAGED");
  expect_winner_survives(1, "is damaged");
  expect_winner_survives(0, "");
  run_sql(text_of("UPDATE binaries SET code = 'junk', checksum = '%s'", digest_of("junk", 4).hex));
  expect_winner_survives(1, "a cached binary was refused");
}

Test(cache, a_refused_binary_does_not_hide_a_good_one) {
  fill_cache();
  run_sql(text_of("INSERT INTO binaries SELECT key, 'later', 9999, 0, backend, target, kernel, created, "
                  "'%s', 'junk' FROM binaries",
                  digest_of("junk", 4).hex));
  expect_winner_survives(0, "a cached binary was refused");
}

Test(cache, a_lost_log_is_rebuilt_from_the_database) {
  fill_cache();
  cr_assert_eq(truncate(scratch("cache.db.winners.log"), 10), 0);
  expect_winner_survives(0, "");
  cr_assert_eq(unlink(scratch("cache.db")), 0);
  expect_winner_survives(1, "");
  cr_assert_eq(unlink(scratch("cache.db.winners.log")), 0);
  OK(j3d_winner_store(context, &(j3d_problem){"fps", "", 9000}, WINNER, &(j3d_timing){1, 0}, false));
  cr_assert_eq(unlink(scratch("cache.db")), 0);
  expect_winner_survives(1, "");
}

Test(cache, a_held_lock_is_waited_for_once) {
  sqlite3 *holder;
  fill_cache();
  cr_assert(sqlite3_open(scratch("cache.db"), &holder) == SQLITE_OK &&
            sqlite3_exec(holder, "BEGIN EXCLUSIVE", NULL, NULL, NULL) == SQLITE_OK);
  const double start = now_us();
  expect_winner_survives(1, "database is locked");
  cr_assert_lt(now_us() - start, 20e6, "two full timeouts");
  sqlite3_close(holder);
}

Test(cache, verify_fails_on_a_damaged_or_absent_file) {
  fill_cache();
  cr_assert_eq(shell("jit3d cache verify --cache cache.db").exit_code, 0);
  cr_assert_eq(shell("truncate -s 5000 cache.db; jit3d cache verify --cache cache.db").exit_code, 1);
  cr_assert_eq(shell("jit3d cache verify --cache typo/cache.db").exit_code, 1);
  cr_assert_neq(access(scratch("typo"), F_OK), 0);
}

Test(cache, a_damaged_winner_is_mended_from_the_log) {
  fill_cache();
  run_sql("UPDATE winners SET record = replace(record, 'POINTS=4', 'POINTS=8')");
  expect_winner_survives(0, "taking it from the log");
  expect_winner_survives(0, "");
}

Test(cache, a_lost_database_is_rebuilt_from_the_log) {
  fill_cache();
  cr_assert_eq(unlink(scratch("cache.db")), 0);
  expect_winner_survives(1, "");
}

Test(cache, a_damaged_database_is_renamed) {
  fill_cache();
  cr_assert_eq(truncate(scratch("cache.db"), 5000), 0);
  expect_winner_survives(1, "was damaged");
  cr_assert_str_eq(shell("wc -c <$(ls cache.db.damaged-*)").out, "5000\n");
  expect_winner_survives(0, "");
}

Test(cache, a_torn_log_line_costs_only_itself) {
  write_scratch("cache.db.winners.log", "1\tfps\thost as sm_80\tdty");
  fill_cache();
  cr_assert_eq(unlink(scratch("cache.db")), 0);
  expect_winner_survives(1, "");
}

static void expect_left_alone(const char *warning) {
  const Text before = read_whole(scratch("cache.db"));
  expect_winner_survives(1, warning);
  const Text after = read_whole(scratch("cache.db"));
  cr_assert(before.length == after.length && memcmp(before.data, after.data, before.length) == 0);
}

Test(cache, a_newer_or_foreign_file_is_left_alone) {
  fill_cache();
  run_sql("PRAGMA user_version = 2");
  expect_left_alone("its format 2 is newer");
  run_sql("PRAGMA user_version = 1; PRAGMA application_id = 7");
  expect_left_alone("not a jit3d cache");
  write_scratch("cache.db", "my notes\n");
  expect_left_alone("not a jit3d cache");
}

Test(cache, an_unusable_place_costs_one_warning) {
  open_machine_with("sm_80",
                    (j3d_context_options){.cache = text_of("%s/cache.db", write_scratch("file", ""))});
  cr_assert_str_eq(compute(), "default");
  cr_assert_str_eq(strchr(text_string(&warnings), '\n'), "\n");
  FAILS(j3d_winner_store(context, &PROBLEM, WINNER, &(j3d_timing){1, 0}, false), J3D_ERROR_IO,
        "Not a directory");
  FAILS(j3d_compile(context, &PROBLEM, WINNER), J3D_ERROR_IO, "Not a directory");
}

Test(cache, default_places) {
  struct stat file;
  unsetenv("JIT3D_CACHE");
  unsetenv("XDG_STATE_HOME");
  setenv("XDG_CACHE_HOME", scratch("xdg"), 1);
  setenv("HOME", scratch("home"), 1);
  open_machine("sm_80");
  OK(j3d_winner_store(context, &PROBLEM, WINNER, &(j3d_timing){1, 0}, false));
  cr_assert(stat(scratch("xdg/jit3d/cache.db"), &file) == 0 && (file.st_mode & 077) == 0);
  cr_assert(stat(scratch("home/.local/state/jit3d/cache.db.winners.log"), &file) == 0 &&
            (file.st_mode & 077) == 0);

  write_scratch("xdg/jit3d/cache.db", "a header that is gone");
  cr_assert_str_eq(compute(), "stored");
  CONTAINS(text_string(&warnings), "was damaged");

  unsetenv("XDG_CACHE_HOME");
  unsetenv("HOME");
  open_machine("sm_80");
  cr_assert_str_eq(compute(), "default");
  CONTAINS(text_string(&warnings), "HOME is not set");
}

Test(cache, hosts_that_share_a_folder_read_each_others_logs) {
  fill_cache();
  cr_assert_eq(rename(scratch("cache.db.winners.log"), scratch("cache.db.winners.elsewhere.log")), 0);
  setenv("JIT3D_CACHE_PER_HOST", "1", 1);
  expect_winner_survives(1, "");
  cr_assert(!ends_with(machine_info().cache, "cache.db"));
  OK(j3d_winner_store(context, &PROBLEM, WINNER, &(j3d_timing){1, 0}, true));
  cr_assert_str_eq(shell("cat cache.db.winners.elsewhere.log | wc -l; ls *.log | wc -l").out, "1\n2\n");
}

Test(cache, a_shipped_one_is_read_and_never_written) {
  fill_cache();
  const Text before = read_whole(scratch("cache.db"));
  open_machine_with(
      "sm_80", (j3d_context_options){.cache = scratch("own/cache.db"), .shipped_cache = scratch("cache.db")});
  cr_assert_str_eq(compute(), "stored");
  cr_assert_eq(machine_info().compiled, 0);
  fps_verify(&(FpsCase){.variant = "block THREADS=64 POINTS=1", .rows = 9, .samples = 2});
  cr_assert_arr_eq(read_whole(scratch("cache.db")).data, before.data, before.length);
}

/* The fixture is a dump of a cache that format 1 wrote. Every later release must read it whole. */
Test(cache, format_1_opens) {
  run_sql(read_whole("tests/fixtures/cache-format-1.sql").data);
  const Run from_database = shell("jit3d cache list --cache cache.db");
  const Run from_log = shell(
      "cp $ROOT/tests/fixtures/winners-format-1.log new.db.winners.log && jit3d cache list --cache new.db");
  CONTAINS(from_database.out, "host sm_80         1 B  fps/block THREADS=64 POINTS=4");
  for (int i = 0; i < 2; i++) {
    const Run *run = i ? &from_log : &from_database;
    CONTAINS(run->out,
             "host as sm_80: fps dtype=f32, sizes to 256\n        block THREADS=64 POINTS=4, 12.5 us");
    cr_assert_str_empty(run->err);
  }
}

Test(cache, processes_share_a_cold_one) {
  const Run run = shell("head -c 1600 /dev/zero >cloud.bin; for i in 1 2 3 4 5 6 7 8; do "
                        "jit3d fps cloud.bin -m 3 -o $i.npy --backend host --cache cache.db >/dev/null & "
                        "done; wait; ls *.npy | wc -l");
  cr_assert_str_eq(run.out, "8\n");
  cr_assert_str_empty(run.err);
  CONTAINS(shell("jit3d cache verify --cache cache.db").out, "1 binaries");
}
