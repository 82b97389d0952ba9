//! One tenant's writes harm no other, and the hub's bookkeeping cannot be deleted by mistake.
