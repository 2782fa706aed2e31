-- A theatre's seats, sold by try, confirm and cancel.
-- Idempotent by a state check: a booking only moves from held to sold or cancelled. A cancel that
-- comes first leaves a cancelled booking behind, which stops the late hold.

local saga = require "saga"

return saga.participant "seats" {
  barrier = false,
  schema = [[
    create table booking (id text primary key, seat text not null, status text not null);
    create unique index one_booking_a_seat on booking (seat) where status <> 'cancelled';
  ]],
  state = function(db)
    return db:rows "select seat, status from booking where status <> 'cancelled' order by seat"
  end,

  ["POST /bookings"] = function(request, db)
    local wanted = request.body
    db:run(
      "insert into booking values (?, ?, 'held') on conflict do nothing",
      wanted.id,
      wanted.seat
    )
    local booking = db:row("select status from booking where id = ?", wanted.id)
    if not booking then saga.reject("seat_taken", "seat " .. wanted.seat .. " is taken") end
    if booking.status == "cancelled" then saga.reject("cancelled", "this booking was cancelled") end
    return { id = wanted.id }
  end,

  ["POST /bookings/{id}/confirm"] = function(request, db)
    local sold = db:run(
      "update booking set status = 'sold' where id = ? and status <> 'cancelled'",
      request.path.id
    )
    if sold == 0 then saga.reject("not_held", "there is no such booking to confirm") end
  end,

  ["POST /bookings/{id}/cancel"] = function(request, db)
    local cancelled = db:run(
      [[insert into booking values (?, '', 'cancelled')
        on conflict do update set status = 'cancelled' where status <> 'sold']],
      request.path.id
    )
    if cancelled == 0 then saga.reject("sold", "a sold seat cannot be cancelled") end
  end,
}
