// The release number.
#pragma once

#define SKALD_VERSION "0.1.0"
