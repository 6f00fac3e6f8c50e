#include "runtime/mailbox.h"

#include <stdatomic.h>

#include "base/numbers.h"
#include "runtime/context.h"

Mailbox *mailbox_take(j3d_context *context) {
  for (int i = 0; i < MAILBOXES; i++)
    if (!(atomic_fetch_or(&context->taken_mailboxes, 1u << i) & 1u << i)) {
      atomic_store(&context->mailboxes[i].count, -1);
      return &context->mailboxes[i];
    }
  return NULL;
}

/* Behind a long queue little is gained by spinning, and only the driver can tell of a device that has failed.
 */
j3d_status mailbox_wait(j3d_context *context, const Mailbox *mailbox, j3d_stream stream, int64_t *count) {
  enum { SPIN_US = 5000 };
  const double deadline = now_us() + SPIN_US;
  while (mailbox->count < 0 && now_us() < deadline)
    continue;
  if (mailbox->count < 0)
    TRY(j3d_stream_wait(context, stream));
  *count = mailbox->count;
  return *count < 0 ? FAIL(J3D_ERROR_DEVICE, "a kernel did not report its count") : J3D_OK;
}

void mailbox_return(j3d_context *context, const Mailbox *mailbox) {
  if (mailbox)
    atomic_fetch_and(&context->taken_mailboxes, ~(1u << (mailbox - context->mailboxes)));
}
