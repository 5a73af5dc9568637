/* Reruns the program to find, for each of an audit's sites, two secrets that differ there. */
#pragma once

#include "core/request.h"
#include "process/channel.h"

/* Sends what it has found. It sends nothing if the program does not reach its first mark again. */
void search_for_inputs(const Request &request, const Channel &channel);
