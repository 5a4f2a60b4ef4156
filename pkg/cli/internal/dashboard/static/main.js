// The pages work without this. It keeps them current, follows logs and tidies the address.

import { followLogs } from "./logs.js";
import { keepCurrent } from "./refresh.js";

followLogs();
keepCurrent(followLogs);

for (const form of document.querySelectorAll("form.filters")) {
  form.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) {
      if (value === "") formData.delete(name);
    }
  });
}

// A confirmation is for this showing of the page, and not for a reload or a bookmark.
const address = new URL(location);
if (address.searchParams.has("done")) {
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
}

document.addEventListener("keydown", (event) => {
  const field = document.querySelector("form.filters label input");
  if (event.key === "/" && field && !event.target.matches("input")) {
    event.preventDefault();
    field.focus();
  }
});
