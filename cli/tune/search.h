/* The search for one problem's winner: its candidates, and what is known of each from this run or earlier
 * ones. */
#pragma once

#include "cli/tune/journal.h"
#include "cli/tune/kernels.h"

typedef enum {
  UNTRIED,
  TIMED,
  REJECTED, /* wrong, or it faults, hangs or does not compile */
  UNLUCKY,  /* it failed through no fault of its own, as for lack of memory, so the next run tries it again */
} Fate;

typedef struct {
  char variant[TEXT_BYTES];
  uint64_t key; /* of that and its source */
  Fate fate;
  j3d_timing timing;
} Candidate;

typedef enum { NO_WINNER, PROVISIONAL, FINAL, ALREADY_TUNED, BROKEN } Standing;

typedef struct {
  j3d_problem problem;
  bool is_on_own_data;
  const char *data_words[3]; /* optional: the options that name its data, in place of the machine's */
  Journal journal;
  Standing standing;

  Candidate *candidates; /* the default first; NULL until they are listed */
  int count;
  int likely;  /* how many at the front are the default, known winners or the short list */
  int resumed; /* how many the journal had settled */

  /* The last that was stored. `winner` is "" if there is none to tell of. */
  char winner[TEXT_BYTES];
  double default_us, winner_us;
} Search;

/* `problem` and `is_on_own_data` are set. Close it whatever this returns. */
bool search_open(Search *search, Session *session, uint64_t data_hash, bool afresh);
void search_close(Search *search);

/* Lists the candidates and gives them their fates from the journal. One that missed a deadline shorter than
 * `deadline_us` gets another chance. */
bool search_list(Search *search, Session *session, bool afresh, double deadline_us);

int search_count(const Search *search, Fate fate);

/* Takes the outcome of compiling or timing a candidate under that deadline, and keeps it in the journal. */
void search_settle(Search *search, Candidate *candidate, const Outcome *outcome, double deadline_us);

/* Stores the winner. It is final if it was `confirmed` and every candidate has had a fair try. */
bool search_crown(Search *search, Session *session, const Candidate *winner, double winner_us,
                  double default_us, bool confirmed);
