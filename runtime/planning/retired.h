// Configurations that users wrote down for an earlier release keep working when a name in them has gone.
#pragma once

#include <map>
#include <set>
#include <string>

#include "templates/problem.h"

namespace qrjit::runtime {

// Templates, each with its parameters.
using TemplateNames = std::map<std::string, std::set<std::string>>;

// Every name of 0.1.0, and those of later releases that have since gone. A setting that is listed but does
// not fit is a warning, where it would otherwise be an error.
const TemplateNames& released_names();

// `given` itself if it has no released name that is now unknown. Otherwise warns, and returns as much of it
// as still fits, which is nothing if its template has gone.
templates::Config without_retired(const templates::Config& given, const templates::Problem& problem,
                                  const templates::Gpu& gpu,
                                  const TemplateNames& released = released_names());

}  // namespace qrjit::runtime
