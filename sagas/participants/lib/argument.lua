-- A Lua saga posts one object, and a Seata machine a list of arguments, whose first is that object.

---@param request table
---@return table
return function(request) return request.body[1] or request.body end
