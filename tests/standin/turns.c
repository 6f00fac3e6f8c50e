/* Lets threads share a stand-in. Its other files are built with -finstrument-functions, so the compiler calls
 * these two round each of their functions. Calls then take turns, and each thread has its own current device;
 * the main thread's is the one that tests see. */
#include <pthread.h>
#include <unistd.h>

#include "tests/standin/core.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
void __cyg_profile_func_enter(void *function, void *caller);
void __cyg_profile_func_exit(void *function, void *caller);

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int depth;

static void trade_devices(void) {
  static _Thread_local bool has_called;
  static _Thread_local int aside;
  if (gettid() == getpid())
    return;
  const int next = has_called ? aside : IS_CUDA ? -1 : 0;
  aside = standin.current;
  standin.current = next;
  has_called = true;
}

void __cyg_profile_func_enter(void *function, void *caller) {
  (void)function, (void)caller;
  if (depth++ == 0) {
    pthread_mutex_lock(&turn);
    trade_devices();
  }
}

void __cyg_profile_func_exit(void *function, void *caller) {
  (void)function, (void)caller;
  if (--depth == 0) {
    trade_devices();
    pthread_mutex_unlock(&turn);
  }
}
// NOLINTEND(bugprone-reserved-identifier)
