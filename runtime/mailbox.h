/* Words of mapped host memory through which a kernel tells a count. The host can then go on as soon as that
 * kernel has run, where a download would wait for all that is queued behind it. */
#pragma once

#include <stdbool.h>

#include <jit3d/core.h>

typedef struct {
  _Atomic int64_t count; /* negative until a kernel writes it */
  int64_t spare;         /* which it may write too */
  bool is_abandoned;     /* it is of no use until that kernel has run */
} Mailbox;

enum { MAILBOXES = 32 };

/* NULL while all are taken. */
Mailbox *mailbox_take(j3d_context *context);

/* Its kernel must have been queued on the stream. */
j3d_status mailbox_wait(j3d_context *context, const Mailbox *mailbox, j3d_stream stream, int64_t *count);

/* Abandons it unless the count comes within the moment that an idle device takes. */
bool mailbox_is_prompt(Mailbox *mailbox);

/* Only once it is abandoned, or no kernel is yet to write the count. */
void mailbox_return(j3d_context *context, const Mailbox *mailbox);
