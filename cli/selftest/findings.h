/* The self-test's report, as text or JSON. It names no user, host or path. */
#pragma once

#include "cli/selftest/checks.h"

/* The software and the device. It comes out at once, in case a check takes the machine down. */
void findings_print_machine(Session *session);

/* The rest. Gives how many checks failed. */
int findings_print(Session *session, const Checks *checks);
