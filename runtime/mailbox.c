#include "runtime/mailbox.h"

#include <stdatomic.h>

#include "base/numbers.h"
#include "runtime/context.h"

Mailbox *mailbox_take(j3d_context *context) {
  for (int i = 0; i < MAILBOXES; i++) {
    Mailbox *mailbox = &context->mailboxes[i];
    if (atomic_fetch_or(&context->taken_mailboxes, 1u << i) & 1u << i)
      continue;
    if (!mailbox->is_abandoned || mailbox->count >= 0) {
      mailbox->is_abandoned = false;
      mailbox->count = -1;
      return mailbox;
    }
    mailbox_return(context, mailbox);
  }
  return NULL;
}

static bool is_filled_within(const Mailbox *mailbox, double microseconds) {
  const double deadline = now_us() + microseconds;
  while (mailbox->count < 0 && now_us() < deadline)
    continue;
  return mailbox->count >= 0;
}

bool mailbox_is_prompt(Mailbox *mailbox) {
  enum { PROMPT_US = 200 };
  mailbox->is_abandoned = !is_filled_within(mailbox, PROMPT_US);
  return !mailbox->is_abandoned;
}

/* Behind a long queue little is gained by spinning, and only the driver can tell of a device that has failed.
 */
j3d_status mailbox_wait(j3d_context *context, const Mailbox *mailbox, j3d_stream stream, int64_t *count) {
  enum { SPIN_US = 5000 };
  if (!is_filled_within(mailbox, SPIN_US))
    TRY(j3d_stream_wait(context, stream));
  *count = mailbox->count;
  return *count < 0 ? FAIL(J3D_ERROR_DEVICE, "a kernel did not report its count") : J3D_OK;
}

void mailbox_return(j3d_context *context, const Mailbox *mailbox) {
  if (mailbox)
    atomic_fetch_and(&context->taken_mailboxes, ~(1u << (mailbox - context->mailboxes)));
}
