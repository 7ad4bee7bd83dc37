#pragma once

#include <string_view>

namespace tidemark::lua {

// Builds all that an expression can reach. It is given the functions of open_values(), and returns
// the environment, and the set of the names in it.
//
// Nothing in it can be changed or tell one run from another, so it lacks pairs, whose order is
// random, and pcall, which would catch a limit. Lua counts no steps inside its library, so what can
// take long there first spends its worst case.
inline constexpr std::string_view kPrelude = R"lua(
local own = ...
local spend, text_of = own.spend, own.tostring
local find, format, gmatch, gsub, rep, sub =
  string.find, string.format, string.gmatch, string.gsub, string.rep, string.sub

local function strict(members, what)
  return setmetatable(members, { __index = function(_, name)
    error(format("%s has no %s", what, text_of(name)), 0)
  end })
end

local function sealed(members, what)
  return setmetatable({}, {
    __index = strict(members, what),
    __newindex = function() error("nothing is kept between rows, so a variable must be local", 0) end,
  })
end

local function picked(from, names)
  local members = {}
  for name in gmatch(names, "%S+") do members[name] = from[name] end
  return members
end

-- Where the single character's class that starts at `i` ends.
local function class_end(pattern, i)
  local first = sub(pattern, i, i)
  if first ~= "[" then return first == "%" and i + 1 or i end
  if sub(pattern, i + 1, i + 1) == "^" then i = i + 1 end
  repeat
    i = i + (sub(pattern, i + 1, i + 1) == "%" and 2 or 1)
  until i >= #pattern or sub(pattern, i + 1, i + 1) == "]"
  return i + 1
end

-- A repeat is tried at each length up to the longest run of its class, for each try of those
-- before it. One that ends the pattern cannot fail.
local function worst_case(subject, pattern, is_anchored)
  local size = #subject + 1.0
  local _, repeats = gsub(pattern, "[*+?%%-]", "")
  local rough = size ^ (repeats + 1) * #pattern
  if rough < 1e6 then return rough end
  local tries, i = is_anchored and 1.0 or size, is_anchored and 2 or 1
  while i <= #pattern do
    local last = i
    if find(pattern, "^%%[b%d]", i) then
      tries, last = tries * size, i + (sub(pattern, i + 1, i + 1) == "b" and 3 or 1)
    elseif find(pattern, "^%%f", i) then
      last = class_end(pattern, i + 2)
    elseif not find(pattern, "^[()]", i) then
      last = class_end(pattern, i)
      local class, after = sub(pattern, i, last), sub(pattern, last + 1, last + 1)
      if find(after, "[*+?-]") then last = last + 1 end
      if after == "?" then
        tries = tries * 2
      elseif find(after, "[*+-]") and not find(pattern, "^%)*$", last + 1) then
        local longest = 0
        spend(size * #class)
        for from, to in gmatch(subject, "()" .. class .. "+()") do
          longest = math.max(longest, to - from)
        end
        tries = tries * (longest + 1)
      end
    end
    i = last + 1
  end
  return (tries + size) * #pattern
end

local strings = picked(string, "byte char len lower reverse sub upper")
for name, search in pairs(picked(string, "find match gmatch gsub")) do
  strings[name] = function(subject, pattern, ...)
    if type(subject) ~= "string" or type(pattern) ~= "string" then
      error(format("%s takes two strings", name), 0)
    end
    if name == "find" and select(2, ...) then
      spend(#subject * (#pattern + 0.0))
    else
      spend(worst_case(subject, pattern, name ~= "gmatch" and sub(pattern, 1, 1) == "^"))
    end
    return search(subject, pattern, ...)
  end
end

function strings.rep(text, times, ...)
  spend(times)
  return rep(text, times, ...)
end

function strings.format(form, ...)
  if find(gsub(form, "%%%%", ""), "%%[^%a%%]*p") then error("format has no %p", 0) end
  for i = 1, select("#", ...) do text_of((select(i, ...))) end
  return format(form, ...)
end
getmetatable("").__index = strict(picked(strings,
  "byte char len lower reverse sub upper find match gmatch gsub rep format"), "a string")

local characters = picked(utf8, "char charpattern codepoint codes")
for name, count in pairs(picked(utf8, "len offset")) do
  characters[name] = function(text, ...)
    spend(#text)
    return count(text, ...)
  end
end

local globals = picked(_G, "assert error ipairs select type")
for name, value in pairs(picked(own, "decimal json round tostring")) do globals[name] = value end
function globals.tonumber(value, ...)
  local number = tonumber(type(value) == "userdata" and text_of(value) or value, ...)
  -- Lua reads a whole number that is beyond 64 bits as a float.
  local digits = math.type(number or 0) == "float" and type(value) == "string" and
    string.match(value, "^%s*%+?(%-?%d+)%s*$")
  return digits and own.decimal(digits) or number
end
local libraries = {
  string = strings,
  utf8 = characters,
  math = picked(math, [[ceil exp floor fmod huge log max maxinteger min mininteger modf pi sqrt
                        tointeger type]]),
}
local function is_decimal(number) return type(number) == "userdata" end
function libraries.math.abs(number)
  if is_decimal(number) then return number < 0 and -number or number end
  if math.type(number) == "integer" and number == math.mininteger then return -own.decimal(number) end
  return math.abs(number)
end
local function whole(number) return globals.tonumber(text_of(own.round(number, 0))) end
function libraries.math.floor(number)
  return is_decimal(number) and whole(number // 1) or math.floor(number)
end
function libraries.math.ceil(number)
  return is_decimal(number) and whole(-(-number // 1)) or math.ceil(number)
end
for name, inexact in pairs(picked(math, "exp log sqrt")) do
  libraries.math[name] = function(number, ...)
    return inexact(is_decimal(number) and globals.tonumber(number) or number, ...)
  end
end
local known = {}
for name in pairs(globals) do known[name] = true end
for library, members in pairs(libraries) do
  for name in pairs(members) do known[library .. "." .. name] = true end
  known[library], globals[library] = true, sealed(members, library)
end
return sealed(globals, "an expression"), known
)lua";

}  // namespace tidemark::lua
