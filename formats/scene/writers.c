#include "formats/scene/writers.h"

#include <assert.h>
#include <stdarg.h>

void add_loss(Losses *losses, const char *format, ...) {
  assert(losses->count < COUNT_OF(losses->lines));
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(losses->lines[losses->count++], sizeof *losses->lines, format, arguments);
  va_end(arguments);
}
