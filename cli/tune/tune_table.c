#include "cli/tune/tune_table.h"

#include <inttypes.h>

#include "formats/io/interrupt.h"

static const char *const STANDINGS[] = {[NO_WINNER] = "untuned",
                                        [PROVISIONAL] = "provisional",
                                        [FINAL] = "final",
                                        [ALREADY_TUNED] = "earlier",
                                        [BROKEN] = "failed"};

static void describe(const Search *search) {
  json_open(NULL, '{');
  json_text("operation", search->problem.operation);
  json_text("problem", search->problem.parameters);
  json_int("size", search->problem.size);
  json_bool("own_data", search->is_on_own_data);
  json_text("state", STANDINGS[search->standing]);
  if (search->count) {
    json_int("candidates", search->count);
    json_int("timed", search_count(search, TIMED));
    json_int("rejected", search_count(search, REJECTED));
    json_int("resumed", search->resumed);
  }
  if (*search->winner) {
    json_number("default_us", search->default_us);
    json_number("winner_us", search->winner_us);
    json_text("winner", search->winner);
  }
  json_close('}');
}

static void print_row(const char *default_us, const char *winner_us, const char *gain, const char *tried,
                      const char *rejected, const char *state) {
  printf("%10s %10s %6s %9s %8s  %-11s  ", default_us, winner_us, gain, tried, rejected, state);
}

static void print_search(const Search *search) {
  char default_us[32] = "-", winner_us[32] = "-", gain[32] = "-", tried[32] = "-", rejected[32] = "-";
  if (*search->winner) {
    snprintf(default_us, sizeof default_us, "%.1f", search->default_us);
    snprintf(winner_us, sizeof winner_us, "%.1f", search->winner_us);
    snprintf(gain, sizeof gain, "%.2fx", search->default_us / search->winner_us);
  }
  if (search->count) {
    const int refused = search_count(search, REJECTED);
    snprintf(tried, sizeof tried, "%d/%d", search_count(search, TIMED) + refused, search->count);
    snprintf(rejected, sizeof rejected, "%d", refused);
  }
  print_row(default_us, winner_us, gain, tried, rejected, STANDINGS[search->standing]);
  printf("%s%s%s, size %" PRId64 "%s\n", search->problem.operation, *search->problem.parameters ? " " : "",
         search->problem.parameters, search->problem.size, search->is_on_own_data ? ", your data" : "");
  if (*search->winner) {
    print_row("", "", "", "", "", "");
    printf("  %s\n", search->winner);
  }
}

static void print_table(Session *session, const Search *searches, int count) {
  int rows = 0;
  for (const Search *search = searches; search < searches + count; search++) {
    if (search->standing == ALREADY_TUNED && !*search->winner)
      continue;
    if (rows++ == 0) {
      print_row("default us", "winner us", "gain", "tried", "rejected", "state");
      puts("problem and winner");
    }
    print_search(search);
  }
  if (rows < count)
    printf("%d of %d problems are already tuned, or have nothing to tune\n", count - rows, count);
  session_print_counts(session);
}

void show_searches(Session *session, const Search *searches, int count) {
  show_progress(NULL, 0, 0);
  if (!session->json) {
    print_table(session, searches, count);
    return;
  }
  json_open(NULL, '{');
  json_open("problems", '[');
  for (int i = 0; i < count; i++)
    describe(&searches[i]);
  json_close(']');
  json_bool("interrupted", was_interrupted());
  session_describe(session);
  json_close('}');
}
