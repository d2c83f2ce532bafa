// Runs in every frame before the page's own scripts.
(() => {
  const context = document.modelContext ?? navigator.modelContext;
  const hasWebMCP = Boolean(context?.getTools);

  // The browser drops annotations that it does not know, which hides misspelt ones. Keep them as declared.
  const declared = new Map();
  if (hasWebMCP) {
    const register = context.registerTool;
    context.registerTool = function (tool, ...options) {
      const outcome = register.call(this, tool, ...options);
      const annotations = { ...tool?.annotations };
      Promise.resolve(outcome).then(() => declared.set(tool.name, annotations), () => {});
      return outcome;
    };
  }

  const KEY = Symbol.for("webmcp-stats");
  const NO_RESULT = { status: "no result", error: "the page navigated, or the text held half an emoji" };
  const fetchOriginal = fetch.bind(window);
  // A lone surrogate, such as half an emoji, cannot be encoded as UTF-8.
  const whole = (value) => (typeof value === "string" ? value.toWellFormed() : value);
  const json = (value) => JSON.stringify(value, (_, each) => whole(each));

  function annotationsOf(tool) {
    try {
      return (tool.window ?? window)[KEY].declared.get(tool.name) ?? tool.annotations;
    } catch {
      return tool.annotations; // a frame of another origin
    }
  }

  function isReadOnly(tool) {
    const hints = annotationsOf(tool) ?? {};
    const contradicted = hints.consequentialHint || hints.destructiveHint;
    return Boolean(tool.annotations?.readOnlyHint) && hints.readOnlyHint === true && !contradicted;
  }

  function isDeclarative(tool) {
    try {
      const forms = (tool.window ?? window).document.querySelectorAll("form[toolname]");
      return [...forms].some((form) => form.getAttribute("toolname") === tool.name);
    } catch {
      return false; // a frame of another origin
    }
  }

  // A window and its frames, in the order of the document.
  const windowsIn = (top) => [top, ...Array.from({ length: top.length }, (_, i) => windowsIn(top[i])).flat()];
  const SECURE_ORIGIN = /^https:|^http:\/\/(127(\.\d+){3}|\[::1\]|(.+\.)?localhost)(:\d+)?$/;

  // A frame's tool whose name is taken gets the frame's number: search_in_frame_1.
  async function toolsByName(frameOrigins) {
    const named = new Map();
    if (!hasWebMCP) return named;
    const fromOrigins = frameOrigins.filter((origin) => SECURE_ORIGIN.test(origin)); // any other is an error
    const tools = [...(await context.getTools({ fromOrigins }))];
    const windows = [...new Set([...windowsIn(window), ...tools.map((tool) => tool.window ?? window)])];
    const frameOf = (tool) => windows.indexOf(tool.window ?? window);
    for (const tool of tools.sort((a, b) => frameOf(a) - frameOf(b))) {
      named.set(named.has(tool.name) ? `${tool.name}_in_frame_${frameOf(tool)}` : tool.name, tool);
    }
    return named;
  }

  const api = {
    declared,

    hasWebMCP: async () => json(hasWebMCP),

    async catalog(frameOrigins) {
      const tools = [...(await toolsByName(frameOrigins))].map(([name, tool]) => ({
        name,
        description: tool.description,
        inputSchema: typeof tool.inputSchema === "string" ? JSON.parse(tool.inputSchema) : tool.inputSchema,
        annotations: annotationsOf(tool),
        read_only: isReadOnly(tool),
        declarative: isDeclarative(tool) || undefined,
        frame: tool.window === window ? undefined : tool.origin,
      }));
      return json(tools.sort((a, b) => (a.name < b.name ? -1 : 1)));
    },

    async links() {
      const anchors = [...document.querySelectorAll("a[href]")].filter((a) => a.origin === location.origin);
      const labelOf = (a) => (a.innerText || a.ariaLabel || "").replace(/\s+/g, " ").trim();
      // A fragment is kept only where it is a single-page app's route.
      const pathOf = (a) => a.pathname + a.search + (/^#[!/]/.test(a.hash) ? a.hash : "");
      return json(anchors.map((a) => [labelOf(a), pathOf(a)]));
    },

    text: async () => json(document.body?.innerText ?? ""),

    async markdown(timeoutMs) {
      const link = document.querySelector('link[rel~="alternate"][type^="text/markdown"]');
      const beside = location.pathname.replace(/\/$/, "/index.html") + ".md" + location.search;
      const places = [
        [link?.href, /^(?!text\/html)/],
        [location.href, /markdown/],
        [beside, /markdown|text\/plain/],
      ];
      for (const [url, type] of places.filter(([url]) => url)) {
        const options = { headers: { Accept: "text/markdown" }, mode: "same-origin", cache: "no-store" };
        const response = await fetchOriginal(url, { ...options, signal: AbortSignal.timeout(timeoutMs) }).catch(() => null);
        if (response?.ok && type.test(response.headers.get("content-type") ?? "")) {
          return json({ bytes: (await response.clone().blob()).size, text: await response.text() });
        }
      }
      return json(null);
    },

    // The page may have replaced a tool since it was listed, so the hint is checked again here.
    async call({ name, input, allowed, origins }) {
      const tool = (await toolsByName(origins)).get(name);
      if (!tool) return json({ status: "not called", error: "the page no longer offers it" });
      if (!allowed && !isReadOnly(tool)) return json({ status: "not called", error: "it is no longer read-only" });
      const takesText = context.executeTool.length > 1 || typeof tool.inputSchema === "string"; // older Chromium
      const start = performance.now();
      const outcome = await context.executeTool(tool, takesText ? input : JSON.parse(input)).then(
        (result) => (result === null ? NO_RESULT : { status: "ok", result }),
        (error) => ({ status: "threw", error: String(error) }),
      );
      return json({ ...outcome, duration_s: Math.round(performance.now() - start) / 1000 });
    },
  };
  Object.defineProperty(window, KEY, { value: api });
})();
