// Plays what report/animation.py makes, on a plain canvas. The solids are convex, and are painted from the back.
(() => {
  const player = document.querySelector(".player");
  const {shapes, bodies, floor, clips} = JSON.parse(player.nextElementSibling.textContent);
  const [canvas, slider, pause, clock, caption] =
    ["canvas", "input", ".pause", "output", ".caption"].map((part) => player.querySelector(part));
  const choices = player.querySelectorAll(".choices button");
  const pen = canvas.getContext("2d");

  const TILE = 0.1;  // m
  const CAMERA_DISTANCE = 5, FLOOR_REACH = 2.6;  // In radii of the sphere that holds the robot.
  const REST_AT_END = 0.8;  // s
  const RADIANS_A_PIXEL = 0.01, HIGHEST_VIEW = 1.4;

  const add = (a, b) => a.map((value, axis) => value + b[axis]);
  const times = (a, factor) => a.map((value) => value * factor);
  const minus = (a, b) => add(a, times(b, -1));
  const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
  const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
  const unit = (a) => times(a, 1 / Math.hypot(...a));
  const mean = (points) => times(points.reduce(add), 1 / points.length);
  const placed = (point, [x, y, z, w, ...axis]) => {
    const twice = times(cross(axis, point), 2);
    return [point, times(twice, w), cross(axis, twice), [x, y, z]].reduce(add);
  };

  let clip = clips[0], frame = 0, azimuth = -0.9, elevation = 0.35;
  let playing = !matchMedia("(prefers-reduced-motion: reduce)").matches, onScreen = true, startedAt = null;

  function camera() {
    const backward = [
      Math.cos(azimuth) * Math.cos(elevation), Math.sin(azimuth) * Math.cos(elevation), Math.sin(elevation)];
    const right = unit(cross([0, 0, 1], backward)), up = cross(backward, right);
    const eye = add(clip.look_at[frame], times(backward, CAMERA_DISTANCE * clip.radius));
    const focal = CAMERA_DISTANCE * Math.min(canvas.width, canvas.height) / 2;
    const depth = (point) => dot(minus(eye, point), backward);
    const pixel = (point) => {
      const ray = times(minus(point, eye), focal / depth(point));
      return [canvas.width / 2 + dot(ray, right), canvas.height / 2 - dot(ray, up)];
    };
    return {eye, depth, pixel, light: unit([backward, times(right, -0.5), [0, 0, 1]].reduce(add))};
  }

  function paint(view, corners, colour, outline) {
    if (corners.some((corner) => view.depth(corner) <= 0)) return;
    pen.beginPath();
    corners.forEach((corner) => pen.lineTo(...view.pixel(corner)));
    pen.closePath();
    pen.fillStyle = colour;
    pen.fill();
    if (!outline) return;
    pen.strokeStyle = outline;
    pen.stroke();
  }

  function paintFloor(view) {
    const [x, y] = clip.look_at[frame], reach = FLOOR_REACH * clip.radius;
    const tile = TILE * Math.ceil(clip.radius), count = Math.ceil(reach / tile);
    for (let i = Math.round(x / tile) - count; i <= x / tile + count; i++) {
      for (let j = Math.round(y / tile) - count; j <= y / tile + count; j++) {
        const fade = 1 - Math.hypot((i + 0.5) * tile - x, (j + 0.5) * tile - y) / reach;
        const corners = [[i, j], [i + 1, j], [i + 1, j + 1], [i, j + 1]].map(([a, b]) => [a * tile, b * tile, floor]);
        if (fade > 0) paint(view, corners, `rgba(110,125,145,${fade * ((i + j) % 2 ? 0.4 : 0.18)})`);
      }
    }
  }

  function paintGoal(view) {
    pen.beginPath();
    pen.arc(...view.pixel(clip.goal), 7 * devicePixelRatio, 0, 2 * Math.PI);
    pen.lineWidth = 2.5 * devicePixelRatio;
    pen.strokeStyle = "#16875a";
    pen.stroke();
  }

  function draw() {
    canvas.width = canvas.clientWidth * devicePixelRatio;  // Which also clears it.
    canvas.height = canvas.clientHeight * devicePixelRatio;
    pen.lineJoin = "round";
    const view = camera();
    const solids = shapes.map(({body, colour, corners, faces}) => {
      const points = corners.map((corner) => placed(corner, clip.poses[frame][bodies.indexOf(body)]));
      const sides = faces.map((face) => face.map((index) => points[index]));
      return {colour, sides, depth: view.depth(mean(points))};
    });
    const normal = ([a, b, c]) => unit(cross(minus(b, a), minus(c, a)));
    if (floor !== null) {
      paintFloor(view);
      const upward = solids.flatMap((solid) => solid.sides).filter((side) => normal(side)[2] > 0);
      upward.forEach((side) => paint(view, side.map(([x, y]) => [x, y, floor]), "#b4bbc6", "#b4bbc6"));
    }
    for (const {colour, sides} of solids.sort((a, b) => b.depth - a.depth)) {
      for (const side of sides.filter((side) => dot(normal(side), minus(view.eye, side[0])) > 0)) {
        const lit = 0.65 + 0.35 * dot(normal(side), view.light);
        const shade = (share) => `rgb(${colour.map((value) => share * (30 + 0.88 * value))})`;
        paint(view, side, shade(lit), shade(side.length > 3 ? 0.7 * lit : lit));
      }
    }
    if (clip.goal) paintGoal(view);
    slider.value = frame;
    clock.textContent = `${clip.t[frame].toFixed(1)} s`;
  }

  function advance(milliseconds) {
    requestAnimationFrame(advance);
    if (!playing || !onScreen) return;
    startedAt ??= milliseconds / 1000 - clip.t[frame];
    const now = milliseconds / 1000 - startedAt;
    if (now > clip.t.at(-1) + REST_AT_END) return seek(0);
    const due = clip.t.findLastIndex((t) => t <= now);
    if (due <= frame) return;
    frame = due;
    draw();
  }

  function seek(to) {
    frame = to;
    startedAt = null;
    draw();
  }

  function play(wanted) {
    playing = wanted;
    startedAt = null;
    pause.textContent = playing ? "Pause" : "Play";
  }

  function choose(index) {
    clip = clips[index];
    choices.forEach((choice, own) => choice.setAttribute("aria-pressed", own === index));
    caption.textContent = clip.caption + (clip.goal ? " The green ring is its goal." : "");
    slider.max = clip.t.length - 1;
    seek(0);
  }

  choices.forEach((choice, index) => choice.addEventListener("click", () => choose(index)));
  pause.addEventListener("click", () => play(!playing));
  slider.addEventListener("input", () => {
    play(false);
    seek(slider.valueAsNumber);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!event.buttons) return;
    azimuth -= RADIANS_A_PIXEL * event.movementX;
    elevation = Math.min(Math.max(elevation + RADIANS_A_PIXEL * event.movementY, 0), HIGHEST_VIEW);
    draw();
  });
  addEventListener("resize", draw);
  new IntersectionObserver((entries) => (onScreen = entries.at(-1).isIntersecting)).observe(canvas);
  choose(0);
  play(playing);
  requestAnimationFrame(advance);
})();
